"""Which live warnings of one part stand, and taking back those that turn out wrong."""

from stanch.diagnose.model import Diagnosis
from stanch.doctor.parts import Parts
from stanch.recording.events import Alarm
from stanch.recording.writer import Writer
from stanch.report.alarms import LiveAlarm, withdrawal

# A leak pauses for an evaluation or a checkpoint, and must not be taken back for that.
_HEALTHY_SECONDS = 20


class Alarms:
    def __init__(self, writer: Writer, parts: Parts) -> None:
        self._writer = writer
        self._parts = parts
        self._standing: dict[object, LiveAlarm] = {}
        self._withdrawn: set[object] = set()
        self._last_unhealthy = 0.0

    def raise_once(self, alarm: LiveAlarm, now: float) -> bool:
        is_new = alarm.key not in self._standing
        if is_new:
            self._standing[alarm.key] = alarm
            self._writer.add(Alarm(now, alarm.text, alarm.kind))
            self._parts.raise_alarm(alarm)
        return is_new

    def withdraw_if_healthy(self, diagnosis: Diagnosis, now: float) -> None:
        """Each only once: a leak that comes back is one that pauses."""
        recording = self._writer.recording
        # A treatment tells its own result, and a leak on a cluster may go on at another node.
        is_told_otherwise = recording.healings or recording.restarts or len(self._parts.writers) > 1
        if diagnosis.verdict not in ("steady", "bounded") or is_told_otherwise:
            self._last_unhealthy = now
        elif now - self._last_unhealthy >= _HEALTHY_SECONDS:
            for key, alarm in list(self._standing.items()):
                if alarm.kind == "leak" and key not in self._withdrawn:
                    self._withdrawn.add(key)
                    del self._standing[key]
                    self._parts.withdraw_alarm(alarm, withdrawal(alarm, diagnosis))

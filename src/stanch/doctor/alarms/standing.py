"""Keeps track of the live warnings of one part, and withdraws those that turn out to be wrong."""

import math

from stanch.diagnose.model import HOST_POOL, Diagnosis, Finding
from stanch.diagnose.pools import findings_in
from stanch.diagnose.running_out import find_crossing, find_running_out
from stanch.doctor.parts import Parts
from stanch.recording.events import Alarm
from stanch.recording.writer import Writer
from stanch.report.alarms import (
    LiveAlarm,
    alarm_of_crossing,
    alarm_of_running_out,
    is_same_leak,
    withdrawal,
)

# After one RUNNING OUT warning, no other is given for this long.
_SECONDS_BETWEEN_WARNINGS = 600
_SHORT_SECONDS = 2
# A verdict must have been healthy for this long before a warning is withdrawn.
_HEALTHY_SECONDS = 20


class Alarms:
    def __init__(self, writer: Writer, parts: Parts) -> None:
        self._writer = writer
        self._parts = parts
        self._standing: dict[object, LiveAlarm] = {}
        self._withdrawn: set[object] = set()
        self._last_unhealthy = 0.0
        self._warned_at: list[float] = []  # the times of the RUNNING OUT warnings
        self.seconds_left = math.inf  # This assumes that the job keeps growing at its present rate.

    def raise_once(self, alarm: LiveAlarm, now: float) -> None:
        assert alarm.kind != "withdrawn"
        is_told = any(is_same_leak(alarm, other) for other in self._standing.values())
        if alarm.key not in self._standing and not is_told:
            self._standing[alarm.key] = alarm
            self._writer.add(Alarm(now, alarm.text, alarm.kind))
            self._parts.raise_alarm(alarm)

    def check_room(self, findings: list[Finding], now: float) -> bool:
        """Warn if the limit is near or passed. Call this after each reading.

        Return whether an alarm was raised, or the time left has just become very short.
        """
        recording, raised = self._writer.recording, len(self._standing)
        with_host = bool(recording.start.ray_node)
        was_left, self.seconds_left = self.seconds_left, math.inf
        for pool in recording.pools():
            is_due = not self._warned_at or now > self._warned_at[-1] + _SECONDS_BETWEEN_WARNINGS
            own = findings_in(pool.device or HOST_POOL, findings)
            if not is_due or not (running_out := find_running_out(pool, own)):
                continue
            self.seconds_left = min(self.seconds_left, running_out.seconds_left)
            if running_out.is_imminent:
                self._warned_at.append(now)
                self.raise_once(
                    alarm_of_running_out(running_out, len(self._warned_at), with_host), now
                )
        is_told = any(alarm.kind == "over_limit" for alarm in self._standing.values())
        if not is_told and (crossing := find_crossing(recording)):
            self.raise_once(alarm_of_crossing(*crossing, with_host), now)
        return len(self._standing) > raised or self.seconds_left < _SHORT_SECONDS <= was_left

    def withdraw_if_healthy(self, diagnosis: Diagnosis, now: float) -> None:
        """Withdraw the leak warnings once the job has been healthy for a while.

        Each is withdrawn only once, since a leak that comes back was only pausing.
        """
        recording = self._writer.recording
        # --heal and --restart report their own results, and a leak may go on at another Ray node.
        is_told_otherwise = recording.healings or recording.restarts or len(self._parts.writers) > 1
        if diagnosis.verdict not in ("steady", "bounded") or is_told_otherwise:
            self._last_unhealthy = now
        elif now - self._last_unhealthy >= _HEALTHY_SECONDS:
            for key, alarm in list(self._standing.items()):
                if alarm.kind == "leak" and key not in self._withdrawn:
                    self._withdrawn.add(key)
                    del self._standing[key]
                    self._parts.withdraw_alarm(withdrawal(alarm, diagnosis))

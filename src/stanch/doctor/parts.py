"""The recording of one run: a part for this machine, and one each time a Ray node is watched."""

import os
import platform
import threading
import time
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path

from stanch.diagnose.model import Diagnosis, Finding, Verdict
from stanch.errors import described
from stanch.recording import folder
from stanch.recording.events import Gap, Intent, Note, Start
from stanch.recording.liveness import pid_space
from stanch.recording.writer import Writer
from stanch.report.alarms import LiveAlarm, alarm_of_death


class Parts:
    """The writers of a run's parts. It also passes their messages to the user, each only once."""

    def __init__(
        self,
        path: Path | None,
        program: str,
        started: float,
        warn: Callable[[str], None],
        on_alarm: Callable[[Finding], None] | None,
        url: str | None,
    ) -> None:
        """`started` is a time on the monotonic clock."""
        self.warn = warn
        # This has the verdict of each part that is still watched, by its writer's id.
        self.verdicts: dict[int, Verdict] = {}
        self._path = path
        self._program = program
        self._started = started
        self._on_alarm = on_alarm
        self._notifier = None
        self._announced: set[object] = set()
        self._lock = threading.Lock()
        start = self._start(os.uname().nodename, None, time.time() - self._now())
        self.local = Writer(path, start, warn)
        self.writers = [self.local]
        if url:
            # The import is late, since `requests` takes much memory.
            from stanch.doctor.alarms.notify import Notifier

            self._notifier = Notifier(url, program, warn)

    def _now(self) -> float:
        return time.monotonic() - self._started

    def _start(self, host: str, node: str | None, unix_time: float) -> Start:
        # The suffix of the kernel's release is dropped, since it can name a site's own build.
        system = {"linux": os.uname().release.split("-")[0], "glibc": platform.libc_ver()[1]}
        system, doctor = {} if node else system, (pid_space(), os.getpid())
        return Start(host, self._program, unix_time, version("stanch"), node, system, doctor)

    def declare(self, intents: dict[str, int | None]) -> None:
        """Record which holders are meant to grow. A node that joins later gets them too."""
        for holder, size in intents.items():
            self.local.add(Intent(holder, size))

    def add_node(self, name: str, node: str) -> Writer:
        with self._lock:
            path = self._path and folder.claim_beside(self._path, f"ray{len(self.writers)}")
            self.writers.append(Writer(path, self._start(name, node, time.time()), self.warn))
            for intent in self.local.recording.intents.values():
                self.writers[-1].add(intent)
            return self.writers[-1]

    def _is_news(self, key: object) -> bool:
        with self._lock:
            is_new = key not in self._announced
            self._announced.add(key)
        return is_new

    def send(self, alarm: LiveAlarm) -> None:
        if self._notifier:
            self._notifier(alarm)

    def raise_alarm(self, alarm: LiveAlarm) -> None:
        """Announce the alarm once, even if many nodes share the same leak."""
        if self._is_news(alarm.key):
            self.warn(alarm.text)
            self.send(alarm)
            if self._on_alarm and alarm.finding:
                self._on_alarm(alarm.finding)

    def withdraw_alarm(self, withdrawal: LiveAlarm) -> None:
        """Announce that an alarm is withdrawn. It can then be raised again."""
        with self._lock:
            self._announced.discard(withdrawal.key)
        self.warn(withdrawal.text)
        self.send(withdrawal)

    def send_death(self, diagnosis: Diagnosis) -> None:
        """Send a death to the webhook at the job's end. The log gets the whole report instead."""
        if diagnosis.death:
            alarm = alarm_of_death(diagnosis.death, diagnosis.forecast, bool(self.writers[1:]))
            if self._is_news(alarm.key):
                self.send(alarm)

    def close(self) -> None:
        if self._notifier:
            self._notifier.close()

    def tell_once(self, text: str) -> None:
        if self._is_news(text):
            self.warn(text)

    def record_gap(self, reason: str, seconds: float | None = None) -> None:
        """Record and announce a gap in watching, which lasts for `seconds` or else to the end."""
        self.tell_once(f"{reason}.")
        now = self._now()
        self.local.add(Gap(now, None if seconds is None else now + seconds, reason))

    def report_failure(self, error: Exception) -> None:
        self.record_gap(f"stanch stopped watching after an internal error: {described(error)}")

    def report_failed_diagnosis(self, error: Exception) -> None:
        """Report only the first failure, since it is likely to come back every few seconds."""
        if self._is_news("failed diagnosis"):
            text = (
                f"The diagnosis failed with an internal error: {described(error)}. This stops "
                "neither the job nor the recording. Please send the recording with a bug report."
            )
            self.warn(text)
            self.local.add(Note(self._now(), text))

"""The recording of one run: a part for this machine, and one for each visit to a Ray node."""

import os
import platform
import threading
import time
import traceback
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path

from stanch.diagnose.model import Finding
from stanch.recording import folder
from stanch.recording.events import Note, Start
from stanch.recording.writer import Writer
from stanch.report.alarms import LiveAlarm


class Parts:
    """Also tells the user what happens in any part, and says each thing once."""

    def __init__(
        self,
        path: Path,
        program: str,
        warn: Callable[[str], None],
        on_alarm: Callable[[Finding], None] | None,
    ) -> None:
        self._path = path
        self._program = program
        self._warn = warn
        self._on_alarm = on_alarm
        self._announced: set[object] = set()
        self._lock = threading.Lock()
        self.local = Writer(path, self._start(os.uname().nodename, None))
        self.writers = [self.local]

    def _start(self, host: str, node: str | None) -> Start:
        # The kernel's suffix can name a site's own build.
        system = {"linux": os.uname().release.split("-")[0], "glibc": platform.libc_ver()[1]}
        system = {} if node else system
        return Start(host, self._program, time.time(), version("stanch"), node, system)

    def add_node(self, name: str, node: str) -> Writer:
        with self._lock:
            path = folder.claim_beside(self._path, f"ray{len(self.writers)}")
            self.writers.append(Writer(path, self._start(name, node)))
            return self.writers[-1]

    def _is_news(self, key: object) -> bool:
        with self._lock:
            is_new = key not in self._announced
            self._announced.add(key)
        return is_new

    def raise_alarm(self, alarm: LiveAlarm) -> None:
        """A leak that many nodes share is told once."""
        if self._is_news(alarm.key):
            self._warn(alarm.text)
            if self._on_alarm and alarm.finding:
                self._on_alarm(alarm.finding)

    def withdraw_alarm(self, alarm: LiveAlarm, text: str) -> None:
        """It can then be raised again."""
        with self._lock:
            self._announced.discard(alarm.key)
        self._warn(text)

    def tell_once(self, text: str) -> None:
        if self._is_news(text):
            self._warn(text)

    def lose_sight(self, text: str) -> None:
        if self._is_news(text):
            self._warn(text)
            self.local.add(Note(time.time() - self.local.recording.start.unix_time, text))

    def report_failed_diagnosis(self, error: Exception) -> None:
        """Only the first failure is told, since it is likely to come back every few seconds."""
        if self._is_news("failed diagnosis"):
            place = traceback.extract_tb(error.__traceback__)[-1]
            self.lose_sight(
                f"The diagnosis failed with an internal error: {error!r} at "
                f"{Path(place.filename).name}:{place.lineno}. This stops neither the job nor "
                "the recording. Please send the recording with a bug report."
            )

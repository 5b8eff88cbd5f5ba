"""The recording of one run: a part for this machine, and one for each visit to a Ray node."""

import threading
import time
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path

from stanch.recording import folder
from stanch.recording.events import Note, Start
from stanch.recording.writer import Writer


class Parts:
    def __init__(self, path: Path, host: str, program: str, warn: Callable[[str], None]) -> None:
        self._path = path
        self._program = program
        self._warn = warn
        self._announced: set[object] = set()
        self._lock = threading.Lock()
        self.local = Writer(path, self._start(host, None))
        self.writers = [self.local]

    def _start(self, host: str, node: str | None) -> Start:
        return Start(host, self._program, time.time(), version("stanch"), node)

    def add_node(self, name: str, node: str) -> Writer:
        with self._lock:
            path = folder.claim_beside(self._path, f"ray{len(self.writers)}")
            self.writers.append(Writer(path, self._start(name, node)))
            return self.writers[-1]

    def announce(self, key: object, text: str) -> None:
        """A leak that many nodes share is told once."""
        with self._lock:
            is_new = key not in self._announced
            self._announced.add(key)
        if is_new:
            self._warn(text)

    def lose_sight(self, text: str) -> None:
        if text not in self._announced:
            self.announce(text, text)
            self.local.add(Note(time.time() - self.local.recording.start.unix_time, text))

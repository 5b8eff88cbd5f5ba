"""Adds events to a recording. If the disk fails or stalls, the recording goes on in memory."""

import os
import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path

from stanch.outbox import Outbox
from stanch.recording import frames
from stanch.recording.events import End, Event, Start
from stanch.recording.file import RecordingFile
from stanch.recording.recording import Recording

_FEWEST_READINGS_TO_THIN = 600
_SECONDS_TO_FINISH = 20
_STALLED = "the disk does not answer"


class Writer:
    def __init__(self, path: Path | None, start: Start, warn: Callable[[str], None]) -> None:
        """`path` is the file that `folder.claim` made, or None if it could not make one."""
        self.recording = Recording(start)
        self._warn = warn
        self._lock = threading.Lock()
        self._thin_at = _FEWEST_READINGS_TO_THIN
        self._outbox = Outbox()
        self._file = None if path is None else RecordingFile(path, self._tell_of_failure)
        if self._file:
            self._outbox.put(partial(self._file.open, os.O_TRUNC))
        self._append(frames.header() + frames.encode(start))

    def _tell_of_failure(self, reason: str | None) -> None:
        self._warn(f"The recording on disk stops early: {reason}.")

    def _append(self, data: bytes) -> None:
        if self._file:
            task = partial(self._file.append, data, self.recording.last_read)
            if not self._outbox.put(task, len(data)):
                self._file = None
                self._tell_of_failure(_STALLED)

    def _rewrite(self) -> None:
        if self._file:
            self._outbox.put(partial(self._file.rewrite, list(self.recording.events())))

    def add(self, event: Event) -> None:
        with self._lock:
            self.recording.add(event)
            self._append(frames.encode(event))
            if len(self.recording.readings) >= self._thin_at:
                self.recording.thin()
                self._thin_at = len(self.recording.readings) + _FEWEST_READINGS_TO_THIN
                self._rewrite()

    def flush(self) -> bool:
        return self._outbox.flush(_SECONDS_TO_FINISH)

    def finish(self, end: End | None) -> bool:
        """Add the End event and close the file. Return whether the whole recording is on disk."""
        if end:
            self.add(end)
        if (file := self._file) is None:
            return False
        if is_in_time := self.flush():
            if not file.is_whole:
                self._rewrite()  # The disk may have room again.
            self._outbox.put(file.close)
        if not (is_in_time and self.flush()):
            self._tell_of_failure(_STALLED)
            return False
        return file.is_whole

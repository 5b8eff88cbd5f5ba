"""Appends events to a recording. If the disk fails, the recording goes on in memory."""

import contextlib
import os
import threading
from pathlib import Path

from stanch.recording import DRAFT_SUFFIX, frames
from stanch.recording.events import End, Event, Note, Start
from stanch.recording.recording import Recording

_FEWEST_READINGS_TO_THIN = 600


class Writer:
    def __init__(self, path: Path, start: Start) -> None:
        """`path` is the empty file that `folder.claim` made."""
        self.recording = Recording(start)
        self._path = path
        self._lock = threading.Lock()
        self._thin_at = _FEWEST_READINGS_TO_THIN
        self._descriptor: int | None = None
        try:
            self._descriptor = os.open(path, os.O_WRONLY | os.O_APPEND)
        except OSError as error:
            self._give_up(error)
        self._append(frames.header() + frames.encode(start))

    def add(self, event: Event) -> None:
        with self._lock:
            self.recording.add(event)
            self._append(frames.encode(event))
            if len(self.recording.readings) >= self._thin_at:
                self.recording.thin()
                self._thin_at = len(self.recording.readings) + _FEWEST_READINGS_TO_THIN
                self._rewrite()

    @property
    def _is_on_disk(self) -> bool:
        """False once the file is deleted or replaced, as by a job that clears its folder."""
        try:
            own = self._descriptor
            return own is not None and os.path.samestat(os.fstat(own), self._path.stat())
        except OSError:
            return False

    def finish(self, end: End | None) -> bool:
        """Return whether the whole recording is on disk."""
        if end:
            self.add(end)
        self._check_file()
        is_whole = self._descriptor is not None
        self.close()
        return is_whole

    def _check_file(self) -> None:
        if self._descriptor is not None and not self._is_on_disk:
            self._give_up(OSError(0, "its file was deleted or replaced"))

    def close(self) -> None:
        if self._descriptor is not None:
            with contextlib.suppress(OSError):
                os.close(self._descriptor)
            self._descriptor = None

    def _append(self, data: bytes) -> None:
        try:
            while data and self._descriptor is not None:
                data = data[os.write(self._descriptor, data) :]
        except OSError as error:
            self._give_up(error)

    def _give_up(self, error: OSError) -> None:
        self.close()
        time = self.recording.readings[-1].time if self.recording.readings else 0
        text = f"The recording on disk stops early: {error.strerror}."
        self.recording.add(Note(time, text))

    def _rewrite(self) -> None:
        """A rename swaps the files, so a reader finds a whole one at every moment."""
        self._check_file()
        if self._descriptor is None:
            return
        fresh = self._path.with_suffix(DRAFT_SUFFIX)
        try:
            with fresh.open("wb") as file:
                file.write(frames.header())
                file.writelines(map(frames.encode, self.recording.events()))
                file.flush()
                os.fsync(file.fileno())
            fresh.replace(self._path)
            self.close()
            self._descriptor = os.open(self._path, os.O_WRONLY | os.O_APPEND)
        except OSError as error:
            with contextlib.suppress(OSError):
                fresh.unlink()
            self._give_up(error)

"""The file of a recording, on a disk that may fill, and in a folder that the job may clear."""

import contextlib
import os
from collections import deque
from collections.abc import Callable
from pathlib import Path

from stanch.recording import DRAFT_SUFFIX, frames
from stanch.recording.events import Event, Gap

_FRAMES_REMEMBERED = 16  # Dropping this many frames makes more than enough room for a Gap event.


class RecordingFile:
    def __init__(self, path: Path, on_failure: Callable[[str | None], None]) -> None:
        """`path` is the file that `folder.claim` made."""
        self.is_whole = True
        self._path = path
        self._on_failure = on_failure
        self._descriptor: int | None = None
        self._ends: deque[int] = deque(maxlen=_FRAMES_REMEMBERED)  # end offsets of the last frames

    def open(self, flags: int = 0) -> None:
        try:
            self._descriptor = os.open(self._path, os.O_WRONLY | os.O_APPEND | flags)
            size = os.fstat(self._descriptor).st_size
            self._ends = deque([size] if size else [], _FRAMES_REMEMBERED)
        except OSError as error:
            self._fail(error.strerror)

    def close(self) -> None:
        """Close the file. If the job has deleted it, report that and do not make it again."""
        if self._descriptor is not None:
            self._check()
            with contextlib.suppress(OSError):
                os.close(self._descriptor)
            self._descriptor = None

    def _fail(self, reason: str | None) -> None:
        if self.is_whole:
            self._on_failure(reason)
        self.is_whole = False

    def _check(self) -> bool:
        """Return whether the file is still there."""
        with contextlib.suppress(OSError):
            own = self._descriptor
            if own is not None and os.path.samestat(os.fstat(own), self._path.stat()):
                return True
        self._fail("its file was deleted or replaced")
        return False

    def append(self, data: bytes, time: float) -> None:
        if self._descriptor is None or not self.is_whole:
            return
        end = len(data) + (self._ends[-1] if self._ends else 0)
        try:
            while data:
                data = data[os.write(self._descriptor, data) :]
            self._ends.append(end)
        except OSError as error:
            reason = f"the recording on disk stops there ({error.strerror})"
            self._end_with(self._descriptor, frames.encode(Gap(time, None, reason)))
            self._fail(error.strerror)

    def _end_with(self, descriptor: int, gap: bytes) -> None:
        """Replace the last frames with a Gap, so that a reader knows the file is cut short."""
        with contextlib.suppress(OSError):
            room = os.fstat(descriptor).st_size - len(gap)
            if ends := [end for end in self._ends if end <= room] or list(self._ends)[-1:]:
                os.ftruncate(descriptor, ends[-1])
                os.write(descriptor, gap)

    def rewrite(self, events: list[Event]) -> None:
        """Replace the file by a rename, so that a reader always finds a whole one."""
        if not self._check():
            return
        fresh = self._path.with_suffix(DRAFT_SUFFIX)
        try:
            with fresh.open("wb") as file:
                file.write(frames.header())
                file.writelines(map(frames.encode, events))
                file.flush()
                os.fsync(file.fileno())
            fresh.replace(self._path)
        except OSError:  # Keep the old file, which may still have room to grow.
            with contextlib.suppress(OSError):
                fresh.unlink()
            return
        replaced, self._descriptor, self.is_whole = self._descriptor, None, True
        self.open()
        if replaced is not None:
            os.close(replaced)

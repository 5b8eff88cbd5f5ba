"""Opens a recording: finished, cut short, or still being written."""

import contextlib
import gc
import os
import time
from collections.abc import Iterator
from pathlib import Path

from stanch.errors import StanchError
from stanch.recording import MAGIC, SUFFIX, frames
from stanch.recording.attempts import attempts_among
from stanch.recording.events import Event, Gap, Note, Start
from stanch.recording.folder import latest
from stanch.recording.liveness import has_lost_its_doctor
from stanch.recording.recording import Recording
from stanch.units import GB, format_size

_LARGEST_FILE = 2 * GB


def files_in(folder: Path) -> list[Path]:
    if folder.is_file():
        return [folder]
    if not folder.is_dir():
        raise StanchError(f"there is no folder {folder}")
    files = sorted(path for path in folder.iterdir() if path.suffix == SUFFIX and path.is_file())
    if not files:
        raise StanchError(f"{folder} is not a recording: it has no {SUFFIX} file")
    return files


def _check_header(path: Path, header: bytes) -> None:
    if not header.startswith(MAGIC[: len(header)]):
        raise StanchError(f"{path} is not a stanch recording")
    if len(header) < frames.HEADER.size:
        raise StanchError(f"{path} holds nothing yet")
    _, version = frames.HEADER.unpack(header)
    if version > frames.FORMAT_VERSION:
        raise StanchError(
            f"{path} has format {version}, and this stanch reads up to format "
            f"{frames.FORMAT_VERSION}; upgrade stanch"
        )


def read_files(files: list[Path]) -> list[Recording]:
    """Read each file as a part. An unreadable file becomes a gap, unless all are unreadable."""
    parts, failures = [], []
    for path in files:
        try:
            parts.append(_read_part(path))
        except StanchError as error:
            failures.append(error)
    if not parts:
        raise failures[0]
    for failure in failures:
        parts[0].add(Gap(0, None, f"a part of the recording is left out, since {failure}"))
    return parts


def read_parts(folder: Path | None, attempt: int | None = None) -> list[Recording]:
    """Return a recording for each file of an attempt, counted from 1. The default is the latest."""
    folder = folder or latest()
    try:
        attempts = attempts_among(files_in(folder))
    except OSError as error:
        raise StanchError(f"cannot read {folder}: {error.strerror}") from None
    count, number = len(attempts), attempt or len(attempts)
    if number > count:
        raise StanchError(f"{folder} has no attempt {number}; its latest is {count}")
    parts = read_files(attempts[number - 1])
    for part in parts if set(attempts[number - 1]).isdisjoint(attempts[-1]) else ():
        part.abandon()
    if count > 1:
        others = "stanch report --attempt N shows another"
        parts[0].add(Note(0, f"This is attempt {number} of {count} in its folder; {others}."))
    return parts


def read_parts_once_there(folder: Path, seconds: float) -> list[Recording]:
    """Wait up to `seconds` for the recording to appear, since the job may only just be starting."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with contextlib.suppress(StanchError):
            return read_parts(folder)
        time.sleep(0.25)
    return read_parts(folder)


def _events_in(path: Path) -> Iterator[Event]:
    try:
        with path.open("rb") as file:
            _check_header(path, file.read(frames.HEADER.size))
            if os.fstat(file.fileno()).st_size > _LARGEST_FILE:
                raise StanchError(
                    f"{path} is over {format_size(_LARGEST_FILE)}, the most that is read"
                )
            yield from frames.decode(file)
    except OSError as error:
        raise StanchError(f"cannot read {path}: {error.strerror}") from None


def _size_of(path: Path) -> int:
    with contextlib.suppress(OSError):
        return path.stat().st_size
    return 0


def _read_part(path: Path) -> Recording:
    recording, size, was_collecting = None, _size_of(path), gc.isenabled()
    gc.disable()  # Events form no cycles, and looking for cycles would triple the time.
    try:
        for event in _events_in(path):
            if recording is not None:
                recording.add(event)
            elif isinstance(event, Start):
                recording = Recording(event)
    except frames.DamagedError as damage:
        if recording is not None:
            reason = f"the recording is damaged at byte {damage}, and the rest was not read"
            recording.add(Gap(recording.last_read, None, reason))
    except MemoryError:
        recording = None  # Free the events, or there may be no memory for the error message.
        problem = f"{path}, of {format_size(size)}, does not fit in the memory allowed here"
        raise StanchError(problem) from None
    finally:
        if was_collecting:
            gc.enable()
    if recording is None:
        raise StanchError(f"{path} is damaged or cut short before its first event")
    # If the file has changed since it was read, it may have received its End event.
    if not recording.end and has_lost_its_doctor(recording) and _size_of(path) == size:
        recording.abandon()
    return recording

"""The folder through which sampler/overlay/overlay.c patches a run and counts its iterations."""

import contextlib
import json
import os
import struct
from collections.abc import Iterator
from pathlib import Path

from stanch.errors import StanchError
from stanch.supervise.command import SAMPLER, preloadable

_LIBRARY = SAMPLER.with_name("liboverlay.so")
_FIRST_COUNTER = 0x57A0000
_COUNTS = struct.Struct("<512Q")
# A note from a seeded run has an iteration, its process and thread, and the values. Each value's
# path maps to its digest and to whether it is an array.
Note = tuple[int, str, dict[str, tuple[str, bool]]]


def counting(counter: int) -> str:
    """Return the statement that adds one to a counter."""
    return f"__import__('os').strerror({_FIRST_COUNTER + counter})"


@contextlib.contextmanager
def _setting_up() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StanchError(f"cannot set up a trial: {error.strerror}: {error.filename}") from None


class Overlay:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._notes_read = 0
        with _setting_up():
            (folder / "counts").write_bytes(bytes(_COUNTS.size))
            (folder / "notes").touch()

    def fill(self, patched_texts: dict[str, bytes]) -> None:
        """Write the patched texts. They are named by inode, so call this where the job runs."""
        with _setting_up():
            for path, content in patched_texts.items():
                status = os.stat(path)
                (self._folder / f"{status.st_dev}-{status.st_ino}").write_bytes(content)
                (self._folder / f"uncached-{Path(path).name.partition('.')[0]}").touch()

    def variables(self) -> dict[bytes, bytes]:
        theirs = os.environb.get(b"LD_PRELOAD")
        preload = b":".join(filter(None, [theirs, preloadable(_LIBRARY)]))
        return {b"LD_PRELOAD": preload, b"STANCH_TRIAL": bytes(self._folder)}

    def counts(self) -> tuple[int, ...]:
        return _COUNTS.unpack((self._folder / "counts").read_bytes())

    def new_notes(self) -> list[Note]:
        with (self._folder / "notes").open("rb") as file:
            file.seek(self._notes_read)
            lines = [line for line in file if line.endswith(b"\n")]
        self._notes_read += sum(map(len, lines))
        return [json.loads(line) for line in lines]

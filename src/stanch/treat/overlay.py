"""The folder through which sampler/overlay/overlay.c patches a run and counts its iterations."""

import contextlib
import os
import struct
from collections.abc import Iterator
from pathlib import Path

from stanch.errors import StanchError
from stanch.supervise.command import SAMPLER, preloadable
from stanch.treat.source import Source

_LIBRARY = SAMPLER.with_name("liboverlay.so")
_FIRST_COUNTER = 0x57A0000
_COUNTS = struct.Struct("<512Q")


def counting(counter: int) -> str:
    """The statement that adds one to a counter."""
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
        with _setting_up():
            (folder / "counts").write_bytes(bytes(_COUNTS.size))

    def fill(self, stand_ins: dict[Source, bytes]) -> None:
        """Files go by their inodes, so call this where the job will run."""
        with _setting_up():
            for source, content in stand_ins.items():
                status = os.stat(source.path)
                (self._folder / f"{status.st_dev}-{status.st_ino}").write_bytes(content)
                (self._folder / f"uncached-{Path(source.path).name.partition('.')[0]}").touch()

    def variables(self) -> dict[bytes, bytes]:
        theirs = os.environb.get(b"LD_PRELOAD")
        preload = b":".join(filter(None, [theirs, preloadable(_LIBRARY)]))
        return {b"LD_PRELOAD": preload, b"STANCH_TRIAL": bytes(self._folder)}

    def counts(self) -> tuple[int, ...]:
        return _COUNTS.unpack((self._folder / "counts").read_bytes())

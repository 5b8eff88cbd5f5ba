"""Options and helpers for the commands that read a recording and write files."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from stanch.errors import StanchError
from stanch.recording import SUFFIX

Folder = Annotated[
    Path | None, typer.Argument(metavar="[DIR]", help="Default: the latest recording.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


@contextlib.contextmanager
def writing_to(path: Path) -> Iterator[None]:
    if path.suffix == SUFFIX:
        raise StanchError(f"{path} has the name of a recording; choose another")
    try:
        yield
    except OSError as error:
        raise StanchError(f"cannot write {path}: {error.strerror}") from None


def write_whole(path: Path, content: bytes) -> None:
    """Write the file through a draft, so that a full disk leaves an earlier file as it was."""
    with writing_to(path):
        is_stream = str(path.absolute()).startswith(("/dev/std", "/dev/fd/", "/proc/"))
        if is_stream or (path.exists() and not path.is_file()):
            with path.open("ab") as stream:
                stream.write(content)
            return
        target = path.resolve()
        draft = target.with_name(f".stanch-{os.getpid()}")
        try:
            draft.write_bytes(content)
            draft.replace(target)
        finally:
            with contextlib.suppress(OSError):
                draft.unlink()

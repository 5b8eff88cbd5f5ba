"""Writes a proved patch to the user's files."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path

from stanch.errors import StanchError
from stanch.treat.source import Source


def _draft_beside(target: Path, content: bytes) -> Path:
    descriptor, name = tempfile.mkstemp(prefix=".stanch-", dir=target.parent)
    try:
        with open(descriptor, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(descriptor)
        with contextlib.suppress(PermissionError):
            os.chown(name, target.stat().st_uid, target.stat().st_gid)
        shutil.copymode(target, name)
    except OSError:
        os.unlink(name)
        raise
    return Path(name)


def check_writable(sources: Iterable[Source]) -> None:
    for source in sources:
        target = Path(source.path).resolve()
        for path, name in ((target, source.path), (target.parent, f"the folder of {source.path}")):
            if path.exists() and not os.access(path, os.W_OK):
                raise StanchError(f"{name} is read-only; nothing was written")


def write_files(files: dict[Source, bytes]) -> None:
    """All are drafted and checked before any is replaced."""
    check_writable(files)
    drafts: dict[Path, Path] = {}
    try:
        for source, content in files.items():
            target = Path(source.path).resolve()  # a link stays a link
            drafts[target] = _draft_beside(target, content)
        for source in files:
            if Path(source.path).read_bytes() != source.content:
                raise StanchError(f"{source.path} changed since the trial; nothing was written")
        for target, draft in drafts.items():
            draft.replace(target)
    except OSError as error:
        raise StanchError(f"cannot write {source.path}: {error.strerror}") from None
    finally:
        for draft in drafts.values():
            draft.unlink(missing_ok=True)

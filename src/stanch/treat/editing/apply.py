"""Writes a proved patch to the user's files."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path

from stanch.errors import StanchError
from stanch.treat.editing.source import File


def _fill(path: Path | str, content: bytes) -> None:
    with open(path, "r+b") as file:
        file.write(content)
        file.truncate()
        file.flush()
        os.fsync(file.fileno())


def _identity(path: Path) -> tuple[object, ...]:
    """Return a file's link count, owner, mode and extended attributes, which include ACLs."""
    status, attributes = path.stat(), {}
    with contextlib.suppress(OSError):
        attributes = {name: os.getxattr(path, name) for name in os.listxattr(path)}
    return status.st_nlink, status.st_uid, status.st_gid, status.st_mode, attributes


def _draft(draft: Path, target: Path, content: bytes) -> None:
    with contextlib.suppress(PermissionError):
        os.chown(draft, target.stat().st_uid, target.stat().st_gid)
    shutil.copystat(target, draft)
    _fill(draft, content)


def _replace(target: Path, draft: Path, earlier: bytes) -> None:
    """Replace the target by renaming the draft, which is atomic, if that loses no metadata.

    Otherwise, as with hard links, overwrite it. The draft has the whole text in case of a crash.
    """
    if _identity(draft) == _identity(target):
        draft.replace(target)
        return
    try:
        _fill(target, draft.read_bytes())
    except BaseException:
        _fill(target, earlier)
        raise


def check_writable(files: Iterable[File]) -> None:
    for file in files:
        target = Path(file.path).resolve()
        for path, name in ((target, file.path), (target.parent, f"the folder of {file.path}")):
            if path.exists() and not os.access(path, os.W_OK):
                raise StanchError(f"{name} is read-only; nothing was written")


def write_files(files: dict[File, bytes]) -> None:
    """Write the files, drafting and checking all of them before any is replaced."""
    check_writable(files)
    drafts: dict[File, Path] = {}
    # Paths are resolved so that a symbolic link stays a link.
    targets = {file: Path(file.path).resolve() for file in files}
    try:
        for file, content in files.items():
            descriptor, name = tempfile.mkstemp(prefix=".stanch-", dir=targets[file].parent)
            os.close(descriptor)
            drafts[file] = Path(name)
            _draft(drafts[file], targets[file], content)
        for file in files:
            if Path(file.path).read_bytes() != file.content:
                raise StanchError(f"{file.path} changed since the trial; nothing was written")
        for file, draft in drafts.items():
            _replace(targets[file], draft, file.content)
    except OSError as error:
        raise StanchError(f"cannot write {file.path}: {error.strerror}") from None
    finally:
        for draft in drafts.values():
            draft.unlink(missing_ok=True)

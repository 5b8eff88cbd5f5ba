"""Where recordings live. By default nothing is written beside the job's own files."""

import contextlib
import os
import re
import tempfile
import time
from pathlib import Path

from stanch.errors import StanchError
from stanch.recording.frames import SUFFIX


def _home() -> Path:
    state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    return Path(state) / "stanch"


def _default_folder() -> Path:
    prefix = time.strftime("%Y%m%d-%H%M%S-")
    try:
        _home().mkdir(parents=True, exist_ok=True)
        return Path(tempfile.mkdtemp(prefix=prefix, dir=_home()))
    except OSError:  # containers often have a read-only home
        return Path(tempfile.mkdtemp(prefix=f"stanch-{prefix}"))


def claim(folder: Path | None) -> Path:
    """Create the empty file of a new recording. Never take over an old one."""
    host = re.sub(r"[^\w.-]", "_", os.uname().nodename)
    try:
        folder = folder or _default_folder()
        if folder.exists() and not folder.is_dir():
            raise StanchError(f"--out {folder} is a file; give a new or empty folder")
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()):
            raise StanchError(f"--out {folder} is not empty; give a new or empty folder")
        path = folder.absolute() / f"{host}{SUFFIX}"
        path.touch(exist_ok=False)
    except OSError as error:
        where = folder or _home()
        raise StanchError(f"cannot record in {where}: {error.strerror}") from None
    return path


def mark_latest(folder: Path) -> None:
    link = _home() / f"latest.{os.getpid()}"
    with contextlib.suppress(OSError):
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(folder)
        link.replace(_home() / "latest")


def latest() -> Path:
    try:
        return (_home() / "latest").readlink()
    except OSError:
        raise StanchError("there is no recording yet; make one with: stanch run") from None

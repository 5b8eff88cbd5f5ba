"""Where recordings live. By default nothing is written beside the job's own files."""

import contextlib
import itertools
import os
import re
import tempfile
import time
import zlib
from collections.abc import Callable
from pathlib import Path

from stanch.errors import StanchError
from stanch.recording import MAGIC, SUFFIX

_TASK_VARIABLES = ("SLURM_PROCID", "OMPI_COMM_WORLD_RANK", "RANK")
_ATTEMPTS = (("SLURM_STEP_ID", "step"), ("SLURM_RESTART_COUNT", "restart"))


def _home() -> Path:
    state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    return Path(state) / "stanch"


def _stem() -> str:
    """Return this run's file name. It has the rank, since one machine may have several runs."""
    ranks = [os.environ[name] for name in _TASK_VARIABLES if name in os.environ]
    attempts = [f"{mark}{os.environ[name]}" for name, mark in _ATTEMPTS if name in os.environ]
    stem = re.sub(r"[^\w.-]", "_", "-".join([os.uname().nodename, *ranks, *attempts]))[:200]
    job = os.environ.get("SLURM_JOB_ID", "")
    return f"{stem}@{job}" if job.isdecimal() else stem


def _claim_in(folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    for number in itertools.count(1):
        path = folder.absolute() / f"{_stem()}{f'+{number}' * (number > 1)}{SUFFIX}"
        with contextlib.suppress(FileExistsError):
            path.touch(exist_ok=False)
            break
    try:
        path.write_bytes(MAGIC)  # Write something, since a full disk may accept an empty file.
    except OSError:
        path.unlink()
        raise
    return path


def _claim_by_default() -> Path | None:
    prefix = time.strftime("%Y%m%d-%H%M%S-")
    with contextlib.suppress(OSError):
        _home().mkdir(parents=True, exist_ok=True)
        return _claim_in(Path(tempfile.mkdtemp(prefix=prefix, dir=_home())))
    with contextlib.suppress(OSError):  # Containers often have a read-only home.
        return _claim_in(Path(tempfile.mkdtemp(prefix=f"stanch-{prefix}")))
    return None


def claim(folder: Path | None, warn: Callable[[str], None]) -> Path | None:
    """Create a new recording file in `folder`, or else in a default place. Never overwrite one."""
    if folder is not None:
        try:
            return _claim_in(folder)
        except OSError as error:
            reason = "It is a file" if isinstance(error, FileExistsError) else error.strerror
            warn(f"cannot record in {folder}: {reason}.")
    if (path := _claim_by_default()) is None:
        warn("no folder can be written to, so this run is diagnosed, but not saved.")
    return path


def claim_beside(first: Path, name: str) -> Path:
    """Create the file of a further part. If that fails, the part's writer reports the failure."""
    path = first.with_suffix(f".{name}{SUFFIX}")
    with contextlib.suppress(FileNotFoundError, PermissionError):
        path.touch(exist_ok=False)
    return path


def _point(name: str, folder: Path) -> None:
    link = _home() / f"{name}.{os.getpid()}"
    with contextlib.suppress(OSError):
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(folder)
        link.replace(_home() / name)


def mark_latest(folder: Path) -> None:
    _point("latest", folder)


def swap_latest_of(notebook: str, folder: Path) -> Path | None:
    """Make `folder` the notebook's latest recording, and return that of its previous kernel."""
    name, earlier = f"notebooks/{zlib.crc32(os.fsencode(notebook)):08x}", None
    with contextlib.suppress(OSError):
        earlier = (_home() / name).readlink()
    _point(name, folder)
    return earlier


def latest() -> Path:
    try:
        return (_home() / "latest").readlink()
    except OSError:
        raise StanchError("there is no recording yet; make one with: stanch run") from None

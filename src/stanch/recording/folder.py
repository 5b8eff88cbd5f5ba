"""Where recordings live. By default nothing is written beside the job's own files."""

import contextlib
import os
import re
import tempfile
import time
import zlib
from pathlib import Path

from stanch.errors import StanchError
from stanch.recording import DRAFT_SUFFIX, SUFFIX

# Without a job id: the machines of one job start within this long of each other, and keep writing.
_SAME_JOB_SECONDS = 600
_TASK_VARIABLES = ("SLURM_PROCID", "OMPI_COMM_WORLD_RANK", "RANK")
_ATTEMPTS = (("SLURM_STEP_ID", "step"), ("SLURM_RESTART_COUNT", "restart"))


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


def _job_tag() -> str:
    job = os.environ.get("SLURM_JOB_ID")
    return f"@{job}" if job and job.isdigit() else ""


def _file_name() -> str:
    """A launcher may start several runs on one machine, each with a rank."""
    ranks = [os.environ[name] for name in _TASK_VARIABLES if name in os.environ]
    attempts = [f"{mark}{os.environ[name]}" for name, mark in _ATTEMPTS if name in os.environ]
    stem = "-".join([os.uname().nodename, *ranks, *attempts])
    return re.sub(r"[^\w.-]", "_", stem)[:200] + _job_tag() + SUFFIX


def _is_from_the_same_job(path: Path) -> bool:
    tag = "".join(re.findall(r"@\d+", path.name))
    if path.suffix not in (SUFFIX, DRAFT_SUFFIX) or tag != _job_tag():
        return False
    try:
        return bool(tag) or time.time() - path.stat().st_mtime < _SAME_JOB_SECONDS
    except FileNotFoundError:  # a draft, renamed meanwhile
        return True


def claim(folder: Path | None) -> Path:
    """Create the empty file of a new recording. Never take over an old one."""
    try:
        folder = folder or _default_folder()
        if folder.exists() and not folder.is_dir():
            raise StanchError(f"--out {folder} is a file; give a new or empty folder")
        folder.mkdir(parents=True, exist_ok=True)
        path = folder.absolute() / _file_name()
        if path.exists() or not all(map(_is_from_the_same_job, folder.iterdir())):
            raise StanchError(f"--out {folder} is not empty; give a new or empty folder")
        path.touch(exist_ok=False)
    except OSError as error:
        where = folder or _home()
        raise StanchError(f"cannot record in {where}: {error.strerror}") from None
    return path


def claim_beside(first: Path, name: str) -> Path:
    """For a further part. If it cannot be made, its writer finds that out and says so."""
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
    """Make this the notebook's recording, and return that of its last kernel."""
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

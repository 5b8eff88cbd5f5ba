"""The limits that the job will really meet: its cgroup's, or the machine's."""

import contextlib
import functools
import os
import re
from pathlib import Path
from typing import NamedTuple

import psutil

from stanch.recording.events import Limit
from stanch.units import GB, MB

_ROOM_FOR_PROBE = 100 * MB


class _Files(NamedTuple):
    limit: str
    usage: str
    cache: tuple[str, str]  # keys of memory.stat for what the kernel can reclaim


_V1 = _Files(
    "memory.limit_in_bytes",
    "memory.usage_in_bytes",
    ("total_active_file", "total_inactive_file"),
)
_V2 = _Files("memory.max", "memory.current", ("active_file", "inactive_file"))


def _unescaped(field: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), field)


def _cgroup_folders(proc: Path, controller: str) -> list[tuple[Path, bool]]:
    """The cgroup of a /proc/PID folder and those above it, each with whether it is v1."""
    try:
        memberships = (proc / "cgroup").read_text(errors="replace").splitlines()
        mounts = (proc / "mountinfo").read_text(errors="replace").splitlines()
    except OSError:
        return []
    found = []
    for membership in memberships:
        _, controllers, group = membership.split(":", 2)
        is_v1 = bool(controllers)
        if is_v1 and controller not in controllers.split(","):
            continue
        for mount in mounts:
            fields, _, details = mount.partition(" - ")
            root, point = (Path(_unescaped(field)) for field in fields.split()[3:5])
            kind, options = details.split()[0], details.split()[-1].split(",")
            matches = kind == "cgroup" and controller in options if is_v1 else kind == "cgroup2"
            if matches and Path(group).is_relative_to(root):
                inner = Path(group).relative_to(root)
                found += [(point / part, is_v1) for part in (inner, *inner.parents)]
    return found


@functools.cache
def task_limit(user_limit: int | None, proc: Path = Path("/proc/self")) -> int | None:
    """The most threads and processes. `user_limit` is RLIMIT_NPROC, which spares root."""
    files = [folder / "pids.max" for folder, _ in _cgroup_folders(proc, "pids")]
    files += [Path("/proc/sys/kernel/threads-max"), Path("/proc/sys/kernel/pid_max")]
    limits = [user_limit] if user_limit and os.getuid() else []
    for file in files:
        with contextlib.suppress(OSError, ValueError):
            limits.append(int(file.read_text()))
    return min(limits, default=None)


def _cgroup_limit(folder: Path, files: _Files) -> Limit | None:
    try:
        size = int((folder / files.limit).read_text())
        if size >= 2**62:
            return None
        used = int((folder / files.usage).read_text())
        words = (folder / "memory.stat").read_text().split()
        figures = dict(zip(words[::2], words[1::2], strict=False))
        cache = sum(int(figures.get(key, 0)) for key in files.cache)
    except (OSError, ValueError):  # "max", or no memory controller here
        return None
    return Limit(size, max(0, size - used + cache), "cgroup")


def _reads(path: Path, value: str) -> bool:
    try:
        return path.read_text().strip() == value
    except OSError:
        return False


class Limits:
    def __init__(self, given: int | None, proc: Path = Path("/proc/self")) -> None:
        self._given = given
        folders = _cgroup_folders(proc, "memory")
        self._cgroups = [(folder, _V1 if is_v1 else _V2) for folder, is_v1 in folders]

    def real(self) -> Limit:
        """The one with the least room. Swap is not room: a job that swaps is stalled."""
        machine = psutil.virtual_memory()
        limits = [Limit(machine.total, machine.available, "machine")]
        limits += filter(None, (_cgroup_limit(*cgroup) for cgroup in self._cgroups))
        return min(limits, key=lambda limit: limit.room)

    def has_room_for_copy(self, anonymous: int, reserved: int) -> bool:
        """`reserved` is the process's private address space, which a copy commits again."""
        if _reads(Path("/proc/sys/vm/overcommit_memory"), "2"):
            figures = dict(
                line.split()[:2] for line in Path("/proc/meminfo").read_text().splitlines()
            )
            if (int(figures["CommitLimit:"]) - int(figures["Committed_AS:"])) * 1024 < 2 * reserved:
                return False
        # The job may rewrite, and the probe may touch, much of what the two share. Where
        # the OOM killer would take the job along with the copy, allow for all of it.
        dies_together = any(_reads(folder / "memory.oom.group", "1") for folder, _ in self._cgroups)
        rewritten = anonymous if dies_together else min(anonymous, anonymous // 2 + 2 * GB)
        return self.real().room >= rewritten + _ROOM_FOR_PROBE

    def for_forecast(self, held: int) -> Limit:
        if self._given is None:
            return self.real()
        return Limit(self._given, max(0, self._given - held), "--limit")

"""The memory limit that the job will really meet: its cgroup's, or the machine's."""

import re
from pathlib import Path
from typing import NamedTuple

import psutil

from stanch.recording.events import Limit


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


def cgroup_folders(proc: Path) -> list[tuple[Path, _Files]]:
    """The memory cgroup of a /proc/PID folder and those above it: any may set the limit."""
    try:
        memberships = (proc / "cgroup").read_text(errors="replace").splitlines()
        mounts = (proc / "mountinfo").read_text(errors="replace").splitlines()
    except OSError:
        return []
    found = []
    for membership in memberships:
        _, controllers, group = membership.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        for mount in mounts:
            fields, _, details = mount.partition(" - ")
            root, point = (Path(_unescaped(field)) for field in fields.split()[3:5])
            kind, options = details.split()[0], details.split()[-1].split(",")
            is_v1 = kind == "cgroup" and "memory" in options
            if (is_v1 if controllers else kind == "cgroup2") and Path(group).is_relative_to(root):
                inner = Path(group).relative_to(root)
                files = _V1 if controllers else _V2
                found += [(point / part, files) for part in (inner, *inner.parents)]
    return found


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


class Limits:
    def __init__(self, given: int | None, proc: Path = Path("/proc/self")) -> None:
        self._given = given
        self._cgroups = cgroup_folders(proc)

    def real(self) -> Limit:
        """The one with the least room. Swap is not room: a job that swaps is stalled."""
        machine = psutil.virtual_memory()
        limits = [Limit(machine.total, machine.available, "machine")]
        limits += filter(None, (_cgroup_limit(*cgroup) for cgroup in self._cgroups))
        return min(limits, key=lambda limit: limit.room)

    def for_forecast(self, held: int) -> Limit:
        if self._given is None:
            return self.real()
        return Limit(self._given, max(0, self._given - held), "--limit")

"""The limits that the job will really meet: the kernel's, the kubelet's, Ray's or Slurm's."""

import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from stanch.collect.system import proc, raylet
from stanch.collect.system.host import LOCAL, Host
from stanch.collect.system.watchdog import slurm_allowance
from stanch.recording.events import KUBELET, Limit
from stanch.units import MB, Share

_RAYLET_SETTLING_SECONDS = 20  # Until then, a raylet's log may not give the threshold.


class _Files(NamedTuple):
    limit: str
    usage: str
    kills: str  # This file has the key oom_kill.
    cache: tuple[str, ...]  # keys of memory.stat for what the kernel can reclaim
    inactive: str  # the key for the cache that is not in the working set


_V1 = _Files(
    "memory.limit_in_bytes",
    "memory.usage_in_bytes",
    "memory.oom_control",
    ("total_active_file", "total_inactive_file"),
    "total_inactive_file",
)
_V2 = _Files(
    "memory.max",
    "memory.current",
    "memory.events",
    ("active_file", "inactive_file", "slab_reclaimable"),
    "inactive_file",
)
_NO_LIMIT = 2**62
_EVICTION_THRESHOLD = 100 * MB  # This is the kubelet's default. A pod cannot read its setting.
THROTTLE = "memory.high"  # Beyond this limit a job is not killed, but almost stands still.


def _unescaped(field: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), field)


class Limits:
    def __init__(
        self,
        given: int | Share | None,
        process: Path = Path("/proc/self"),
        host: Host = LOCAL,
        viewer: Path | None = None,
    ) -> None:
        """Find the cgroups of `process`, through the mounts of `viewer` if one is given."""
        self._viewer = viewer or process
        self.allowance: int | None = None  # This is Slurm's limit, where no cgroup enforces it.
        self._host = host
        folders = self._cgroup_folders(process, "memory")
        self._cgroups = [(folder, _V1 if is_v1 else _V2) for folder, is_v1 in folders]
        own, viewers = (self._text(each / "cgroup") for each in (process, self._viewer))
        self.is_hidden = not folders and own != viewers  # If so, there may be any limit.
        environment = proc.environment_in(host, str(process))
        self._is_in_pod = "KUBERNETES_SERVICE_HOST" in environment
        self._most_tasks = self._task_limit(process)
        self._is_root = host.user_id() == 0
        self._raylets: dict[int, tuple[float, int | None]] = {}  # (first seen, threshold) by pid
        self.given = int(given * self._least(environment)) if isinstance(given, Share) else given

    def _least(self, environment: dict[str, str]) -> int:
        """Return the smallest limit that the job was granted."""
        allowance = slurm_allowance(environment)
        return min(filter(None, [allowance, *(limit.size for limit in self._all_of_kernel())]))

    def _text(self, path: Path | str) -> str:
        """Return a file's text, or an empty string if it cannot be read."""
        return proc.printable(self._host.read_each((str(path),))[0]).strip()

    def _cgroup_folders(self, process: Path, controller: str) -> list[tuple[Path, bool]]:
        """Return the cgroup of a /proc/PID folder and its ancestors, each with whether it is v1."""
        found = self._mounted(process, controller, self._viewer, Path("/"))
        # Seen from another container, only the process's own mounts lead to its cgroup.
        return found or self._mounted(process, controller, process, process / "root")

    def _mounted(
        self, process: Path, controller: str, viewer: Path, top: Path
    ) -> list[tuple[Path, bool]]:
        mounts, found = self._text(viewer / "mountinfo").splitlines(), []
        for membership in self._text(process / "cgroup").splitlines():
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
                    folder = top / point.relative_to("/")
                    # A cgroup beyond the reader's namespace has a path like /../other.
                    if ".." not in inner.parts:
                        found += [(folder / part, is_v1) for part in (inner, *inner.parents)]
        return found

    def _task_limit(self, process: Path) -> int | None:
        files = [folder / "pids.max" for folder, _ in self._cgroup_folders(process, "pids")]
        files += [Path("/proc/sys/kernel/threads-max"), Path("/proc/sys/kernel/pid_max")]
        return min((int(text) for text in map(self._text, files) if text.isdigit()), default=None)

    def tasks(self, user_limit: int | None) -> int | None:
        """Return the limit on threads and processes. Root ignores `user_limit` (RLIMIT_NPROC)."""
        limits = [self._most_tasks, None if self._is_root else user_limit]
        return min(filter(None, limits), default=None)

    def _figures(self, path: Path | str) -> dict[str, int]:
        rows = (line.split() for line in self._text(path).splitlines())
        return {row[0]: int(row[1]) for row in rows if len(row) == 2 and row[1].isdigit()}

    def _of_cgroup(self, folder: Path, files: _Files) -> list[Limit]:
        texts = {"cgroup": self._text(folder / files.limit)}
        if files is _V2:
            texts[THROTTLE] = self._text(folder / THROTTLE)
        sizes = [(int(text), source) for source, text in texts.items() if text.isdigit()]
        if not sizes or not (used := self._text(folder / files.usage)).isdigit():
            return []  # The limit is "max", or there is no memory controller here.
        figures = self._figures(folder / "memory.stat")
        # In a container, the ancestor that has this limit is out of sight.
        sizes.append((figures.get("hierarchical_memory_limit", _NO_LIMIT), "cgroup"))
        taken = int(used) - sum(figures.get(key, 0) for key in files.cache)
        group = zlib.crc32(bytes(folder))
        return [Limit(n, max(0, n - taken), source, group) for n, source in sizes if n < _NO_LIMIT]

    def _of_cgroups(self) -> list[Limit]:
        """Return the cgroups' limits, outermost first, so that the outermost wins a tie."""
        return [limit for cgroup in self._cgroups[::-1] for limit in self._of_cgroup(*cgroup)]

    def _all_of_kernel(self) -> list[Limit]:
        """Return the kernel's limits, least room first. Swap is not room, as it stalls a job."""
        machine = proc.figures(self._host, "/proc/meminfo")
        available = machine.get("MemAvailable", machine["MemFree"] + machine.get("Cached", 0))
        limits = [Limit(machine["MemTotal"], available, "machine"), *self._of_cgroups()]
        return sorted(limits, key=lambda limit: limit.room)

    def _of_kernel(self) -> Limit:
        return self._all_of_kernel()[0]

    def oom_limit(self) -> Limit:
        """Return the limit at which the kernel kills."""
        return next(limit for limit in self._all_of_kernel() if limit.source != THROTTLE)

    def kills(self) -> int | None:
        """Return the OOM kills so far in the job's cgroup, or failing that on the machine."""
        files = [folder / files.kills for folder, files in self._cgroups]
        counts = (self._figures(file).get("oom_kill") for file in (*files, Path("/proc/vmstat")))
        return next((count for count in counts if count is not None), None)

    def shared_space(self) -> Limit | None:
        try:
            size, room = self._host.space("/dev/shm")
        except OSError:
            return None
        return Limit(size, room, "/dev/shm") if 0 < size < _NO_LIMIT else None

    def lowest_of_cgroups(self) -> int | None:
        sizes = [limit.size for limit in self._of_cgroups() if limit.source != THROTTLE]
        return min(sizes, default=None)

    def follow_raylets(self, pids: list[int], now: float) -> None:
        known, found = self._raylets, {}
        for pid in pids:
            first_seen, threshold = known.get(pid, (now, None))
            if now < first_seen + _RAYLET_SETTLING_SECONDS:
                threshold = raylet.kill_threshold(self._host, pid, self._of_kernel().size)
            found[pid] = first_seen, threshold
        self._raylets = found

    def _of_kubelet(self) -> Iterator[Limit]:
        """Yield the kubelet's eviction limits, on the working sets of the node and of all pods.

        A working set includes the active page cache, which the kernel would give back.
        """
        machine = proc.figures(self._host, "/proc/meminfo")
        if "Inactive(file)" in machine:
            room = machine["MemFree"] + machine["Inactive(file)"] - _EVICTION_THRESHOLD
            yield Limit(machine["MemTotal"] - _EVICTION_THRESHOLD, max(0, room), KUBELET)
        for folder, files in self._cgroups:
            if folder.name in ("kubepods", "kubepods.slice"):
                size, used = (self._text(folder / name) for name in (files.limit, files.usage))
                if size.isdigit() and used.isdigit():
                    idle = self._figures(folder / "memory.stat").get(files.inactive, 0)
                    threshold = int(size) - _EVICTION_THRESHOLD
                    yield Limit(threshold, max(0, threshold - int(used) + idle), KUBELET)

    def real(self) -> Limit:
        limit = self._of_kernel()
        threshold = min(filter(None, (t for _, t in self._raylets.values())), default=limit.size)
        if threshold < limit.size:
            limit = Limit(threshold, max(0, limit.room - (limit.size - threshold)), "ray")
        others = self._of_kubelet() if self._is_in_pod else ()
        return min([limit, *others], key=lambda each: each.room)

    def may_commit(self, size: int) -> bool:
        """Return whether strict overcommit allows a copy, which commits even unused space again."""
        if self._text("/proc/sys/vm/overcommit_memory") != "2":
            return True
        machine = proc.figures(self._host, "/proc/meminfo")
        return machine["CommitLimit"] - machine["Committed_AS"] >= 2 * size

    def for_forecast(self, held: int, summed_rss: int = 0) -> Limit:
        if self.given is not None:
            return Limit(self.given, max(0, self.given - held), "--limit")
        limits = [self.real()]
        if limits[0].source == KUBELET:  # Margins scale with the size, which must be the job's.
            limits[0].size = held + limits[0].room
        if self.allowance:
            limits.append(Limit(self.allowance, max(0, self.allowance - summed_rss), "slurm"))
        return min(limits, key=lambda limit: limit.room)

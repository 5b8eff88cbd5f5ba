"""Limits that a watchdog may enforce by adding up RSS, as Slurm's OverMemoryKill does.

The kernel counts a page once. Such a watchdog counts all that a snapshot's copy inherits again.
"""

import contextlib
from collections.abc import Iterable

from stanch.collect.system import proc
from stanch.collect.system.host import Host
from stanch.recording.events import Reading
from stanch.units import MB

# Slurm checks RSS every 30 s by default.
_SECONDS_TO_DISPROVE = 120


def slurm_allowance(environment: dict[str, str]) -> int | None:
    def number(name: str) -> int:
        text = environment.get(name, "")
        return int(text) if text.isdecimal() else 0

    by_cpus = number("SLURM_MEM_PER_CPU") * number("SLURM_CPUS_ON_NODE")
    by_gpus = number("SLURM_MEM_PER_GPU") * number("SLURM_GPUS_ON_NODE")
    return (number("SLURM_MEM_PER_NODE") or by_cpus or by_gpus) * MB or None


class Watchdog:
    """Tracks the summed RSS that a watchdog would see, of the job and stanch on this machine."""

    def __init__(
        self, host: Host, given: int | None, cgroup_limit: int | None, environment: dict[str, str]
    ) -> None:
        self._host = host
        allowance = slurm_allowance(environment)
        if allowance and cgroup_limit and cgroup_limit <= allowance:
            allowance = None  # Slurm refuses to run its watchdog beside a cgroup's limit.
        self._allowance = allowance
        self._limits = sorted(filter(None, (given, allowance)))
        self._pids: list[int] = []
        self._last_under: dict[int, float] = {}

    @property
    def allowance(self) -> int | None:
        """Return Slurm's limit, unless the job has survived above it."""
        return self._allowance if self._allowance in self._limits else None

    @property
    def limit(self) -> int | None:
        return min(self._limits, default=None)

    def _resident(self, pid: str) -> int:
        with contextlib.suppress(OSError):
            return proc.figures(self._host, f"/proc/{pid}/status").get("VmRSS", 0)
        return 0

    def follow(self, reading: Reading, pids: Iterable[int]) -> None:
        """Drop each limit that summed RSS has long exceeded, since no watchdog enforces it."""
        if not self._limits:
            return
        of_job = sum(usage.resident for usage in reading.processes.values())
        self._pids = list(pids)
        for limit in self._limits:
            if of_job <= limit or limit not in self._last_under:
                self._last_under[limit] = reading.time
        self._limits = [
            limit
            for limit in self._limits
            if reading.time < self._last_under[limit] + _SECONDS_TO_DISPROVE
        ]

    def summed_rss(self) -> int:
        """Return the current summed RSS of stanch and the job, without any snapshot's copy."""
        return sum(self._resident(pid) for pid in ["self", *map(str, self._pids)])

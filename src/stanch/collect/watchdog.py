"""Limits that a watchdog may enforce by adding up RSS, as Slurm's OverMemoryKill does.

The kernel counts a page once. Such a watchdog counts a snapshot's copy as a second job.
"""

import contextlib

from stanch.collect import proc
from stanch.collect.host import Host
from stanch.recording.events import Reading, Usage
from stanch.units import MB, format_size

# What the probe adds to the copy: its code, and its tables of the job's objects.
_PROBE, _PROBE_SHARE = 32 * MB, 0.25
_SHARE_KEPT_FREE = 0.05  # the job grows meanwhile
# Slurm looks every 30 s unless told otherwise.
_SECONDS_TO_DISPROVE = 120


def _slurm_allowance(environment: dict[str, str]) -> int | None:
    def number(name: str) -> int:
        text = environment.get(name, "")
        return int(text) if text.isdecimal() else 0

    by_cpus = number("SLURM_MEM_PER_CPU") * number("SLURM_CPUS_ON_NODE")
    return (number("SLURM_MEM_PER_NODE") or by_cpus) * MB or None


class Watchdog:
    """What one would see of the job on this machine, and of stanch beside it."""

    def __init__(
        self, host: Host, given: int | None, cgroup_limit: int | None, environment: dict[str, str]
    ) -> None:
        self._host = host
        allowance = _slurm_allowance(environment)
        if allowance and cgroup_limit and cgroup_limit <= allowance:
            allowance = None  # Slurm refuses to run its watchdog beside a cgroup's limit
        self._allowance = allowance
        self._limits = sorted(filter(None, (given, allowance)))
        self._summed = 0
        self._last_under: dict[int, float] = {}

    @property
    def allowance(self) -> int | None:
        """Slurm's, until the job has outlived it."""
        return self._allowance if self._allowance in self._limits else None

    @property
    def objection(self) -> str:
        size = format_size(self._limits[0])
        return f"with the copy, summed RSS could cross the limit of {size}"

    def _resident(self, pid: int | str) -> int:
        with contextlib.suppress(OSError):
            return proc.figures(self._host, f"/proc/{pid}/status").get("VmRSS", 0)
        return 0

    def follow(self, reading: Reading) -> None:
        """A limit that the job outlives by this count is not enforced by it."""
        if not self._limits:
            return
        of_job = sum(usage.resident for usage in reading.processes.values())
        self._summed = of_job + self._resident("self")
        for limit in self._limits:
            if of_job <= limit or limit not in self._last_under:
                self._last_under[limit] = reading.time
        self._limits = [
            limit
            for limit in self._limits
            if reading.time < self._last_under[limit] + _SECONDS_TO_DISPROVE
        ]

    def _has_room(self, more: float) -> bool:
        return not self._limits or self._summed + more <= (1 - _SHARE_KEPT_FREE) * self._limits[0]

    def allows_copy_of(self, usage: Usage) -> bool:
        """A copy has few of the job's file pages, and none of its shared ones."""
        return self._has_room((1 + _PROBE_SHARE) * usage.anonymous + _PROBE)

    def tolerates(self, copy: int | None) -> bool:
        is_counted = self._limits and copy is not None and copy > 0
        return self._has_room(self._resident(str(copy))) if is_counted else True

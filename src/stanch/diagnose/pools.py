"""A pool is memory with a limit of its own. Every finding and forecast is about one pool.

The host is one, and so is each device. /dev/shm and a process's address space are *views* of the
host: some of the same growth counts against their limits too.
"""

from collections.abc import Iterable
from typing import NamedTuple

from msgspec.structs import replace

from stanch.diagnose.model import HOST_POOL, Finding, Forecast, Machine
from stanch.recording.events import Limit, Place, Process, Usage

SHARED_POOL, ADDRESS_POOL, DATA_POOL = "/dev/shm", "address space", "data segment"
VIEWS = (SHARED_POOL, ADDRESS_POOL, DATA_POOL)


class Recurrence(NamedTuple):
    """A spike that keeps coming back."""

    size: int  # The spike would be this tall if it came now.
    bytes_per_second: float  # The spike grows at this rate.
    period: float
    next_in: float
    line: Place | None


class Pool(NamedTuple):
    name: str
    held: int
    limit: Limit | None  # This is None if the limit was never read.
    spike: Recurrence | None = None


def own_limits(process: Process, usage: Usage) -> dict[str, Limit]:
    """Return the process's rlimits, by the name of their pool."""
    rows = (
        (ADDRESS_POOL, "RLIMIT_AS", process.address_limit, usage.address_space),
        (DATA_POOL, "RLIMIT_DATA", process.data_limit, usage.data),
    )
    return {
        pool: Limit(size, max(0, size - used), source) for pool, source, size, used in rows if size
    }


def is_device(pool: str) -> bool:
    return pool not in (HOST_POOL, *VIEWS)


def _part_of(finding: Finding) -> Finding:
    count = len(finding.pools)
    return replace(
        finding,
        bytes_per_second=finding.bytes_per_second / count,
        held_bytes=finding.held_bytes // count,
        bound_bytes=finding.bound_bytes and finding.bound_bytes // count,
    )


def findings_in(pool: str, findings: Iterable[Finding]) -> list[Finding]:
    """Return the findings in a pool. A finding on several devices counts with an even part."""
    return [_part_of(f) if f.pools else f for f in findings if pool in (f.pool, *f.pools)]


def rate_in(pool: str, findings: Iterable[Finding]) -> float:
    return sum(finding.bytes_per_second for finding in findings_in(pool, findings))


def host_forecast(machine: Machine) -> Forecast:
    """Return the forecast of host memory, even if another pool runs out first."""
    return next(forecast for forecast in machine.pools if forecast.pool == HOST_POOL)


def forecasts_for(pool: str, machines: list[Machine]) -> list[Forecast]:
    """Return the forecasts that growth in this pool counts against."""
    names = (pool,) if is_device(pool) else (HOST_POOL, *VIEWS)
    return [
        forecast for machine in machines for forecast in machine.pools if forecast.pool in names
    ]

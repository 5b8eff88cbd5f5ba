"""A pool is memory with a limit of its own. Every finding and forecast is about one pool.

Today the only one is host memory. `Timeline.pools` is where another would be added.
"""

from collections.abc import Iterable
from typing import NamedTuple

from stanch.diagnose.model import HOST_POOL, Finding, Forecast, Machine
from stanch.recording.events import Limit


class Pool(NamedTuple):
    name: str
    held: int
    limit: Limit | None  # None if it was never read


def findings_in(pool: str, findings: Iterable[Finding]) -> list[Finding]:
    return [finding for finding in findings if finding.pool == pool]


def rate_in(pool: str, findings: Iterable[Finding]) -> float:
    return sum(finding.bytes_per_second for finding in findings_in(pool, findings))


def host_forecast(machine: Machine) -> Forecast:
    """For whatever is set beside RSS or the readings, whichever pool runs out first."""
    return next(forecast for forecast in machine.pools if forecast.pool == HOST_POOL)

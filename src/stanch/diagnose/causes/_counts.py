"""Helps the causes that count things: threads, processes and descriptors."""

from stanch.diagnose.model import Exhaustion
from stanch.diagnose.trend import Trend


def exhaustion(resource: str, count: int, limit: int | None, trend: Trend) -> Exhaustion | None:
    if limit is None:
        return None
    return Exhaustion(resource, limit, max(0, limit - count) / trend.rate)

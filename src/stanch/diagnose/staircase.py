"""Finds growth that comes in equal jumps with long rests between, like a copy kept each epoch.

A trend needs a rise in every slice of its window, which would take five epochs or more.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from stanch.diagnose.thresholds import staircase, trends
from stanch.diagnose.trend import Series, Trend


class Jump(NamedTuple):
    start: float
    end: float
    before: float
    after: float

    @property
    def size(self) -> float:
        return self.after - self.before


@dataclass(frozen=True)
class Staircase:
    """Two or more similar jumps, the last of them recent."""

    jumps: tuple[Jump, ...]
    now: float

    @property
    def size(self) -> float:
        return sum(jump.size for jump in self.jumps) / len(self.jumps)

    @property
    def seconds_apart(self) -> float:
        return (self.jumps[-1].end - self.jumps[0].end) / (len(self.jumps) - 1)

    @property
    def trend(self) -> Trend | None:
        """The staircase as a trend, or None if its jumps are too few or too small to be growth."""
        start, rate = self.jumps[0].start, self.size / self.seconds_apart
        is_long = self.jumps[-1].end - start >= trends.TrendCriteria.seconds
        counts = rate >= trends.FLOOR or self.size >= trends.RISE_THAT_ALWAYS_COUNTS
        is_enough = len(self.jumps) >= staircase.FEWEST and is_long and counts
        return Trend(rate, start, self.now) if is_enough else None


def _jumps(times: Series, values: Series) -> list[Jump]:
    """Return the rises that were never given back. Those with a short rest between are one jump."""
    kept = np.minimum.accumulate(values[::-1])[::-1]
    settled = times <= times[-1] - staircase.SETTLING_SECONDS
    times, kept = times[settled], kept[settled]
    if len(kept) < 2 or kept[-1] - kept[0] < staircase.SMALLEST:
        return []
    rows = np.flatnonzero(np.diff(kept) > staircase.STRAY_RISE_SHARE * (kept[-1] - kept[0]))
    rests = times[rows[1:]] - times[rows[:-1] + 1]
    if not len(rests):
        return []
    least_rest = max(staircase.SHORTEST_REST, staircase.REST_IN_LONGEST * rests.max())
    return [
        Jump(*map(float, (times[own[0]], times[own[-1] + 1], kept[own[0]], kept[own[-1] + 1])))
        for own in np.split(rows, np.flatnonzero(rests >= least_rest) + 1)
    ]


def _are_alike(jumps: list[Jump]) -> bool:
    sizes = [jump.size for jump in jumps]
    gaps = [later.end - earlier.end for earlier, later in pairwise(jumps)]
    return (
        min(sizes) >= staircase.SMALLEST
        and max(sizes) <= staircase.SIZES_DIFFER * min(sizes)
        and sum(sizes) >= staircase.SHARE_OF_THE_RISE * (jumps[-1].after - jumps[0].before)
        and max(gaps) <= staircase.GAPS_DIFFER * min(gaps)
        and max(jump.end - jump.start for jump in jumps) <= staircase.RISING_SHARE * min(gaps)
    )


def find_staircase(times: Series, values: Series) -> Staircase | None:
    """Return the last jumps that are alike, or None if the next jump is overdue."""
    jumps = _jumps(times, values) if values[-1] >= 2 * staircase.SMALLEST else []
    count = 1
    while count < len(jumps) and _are_alike(jumps[-count - 1 :]):
        count += 1
    if count < 2:
        return None
    found = Staircase(tuple(jumps[-count:]), float(times[-1]))
    return found if found.now - jumps[-1].end <= staircase.OVERDUE * found.seconds_apart else None

"""Growth that comes in equal steps with long rests between, like a copy kept each epoch.

A trend needs a rise in every slice of its window, which would take five epochs or more.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from stanch.diagnose.thresholds import stairs, trends
from stanch.diagnose.trend import Series, Trend


class Step(NamedTuple):
    start: float
    end: float
    before: float
    after: float

    @property
    def size(self) -> float:
        return self.after - self.before


@dataclass(frozen=True)
class Stairs:
    """At least two steps, the last of them recent."""

    steps: tuple[Step, ...]
    now: float

    @property
    def size(self) -> float:
        return sum(step.size for step in self.steps) / len(self.steps)

    @property
    def seconds_apart(self) -> float:
        return (self.steps[-1].end - self.steps[0].end) / (len(self.steps) - 1)

    @property
    def trend(self) -> Trend | None:
        """If there are enough of them to call it growth."""
        start, rate = self.steps[0].start, self.size / self.seconds_apart
        is_long = self.steps[-1].end - start >= trends.TrendCriteria.seconds
        counts = rate >= trends.FLOOR or self.size >= trends.RISE_THAT_ALWAYS_COUNTS
        is_enough = len(self.steps) >= stairs.FEWEST and is_long and counts
        return Trend(rate, start, self.now) if is_enough else None


def _steps(times: Series, values: Series) -> list[Step]:
    """Of what was never given back. Rises with only a short rest between are one step."""
    kept = np.minimum.accumulate(values[::-1])[::-1]
    settled = times <= times[-1] - stairs.SETTLING_SECONDS
    times, kept = times[settled], kept[settled]
    if len(kept) < 2 or kept[-1] - kept[0] < stairs.SMALLEST:
        return []
    rows = np.flatnonzero(np.diff(kept) > stairs.STIR * (kept[-1] - kept[0]))
    rests = times[rows[1:]] - times[rows[:-1] + 1]
    if not len(rests):
        return []
    least_rest = max(stairs.SHORTEST_REST, stairs.REST_IN_LONGEST * rests.max())
    return [
        Step(*map(float, (times[own[0]], times[own[-1] + 1], kept[own[0]], kept[own[-1] + 1])))
        for own in np.split(rows, np.flatnonzero(rests >= least_rest) + 1)
    ]


def _are_alike(steps: list[Step]) -> bool:
    sizes = [step.size for step in steps]
    gaps = [later.end - earlier.end for earlier, later in pairwise(steps)]
    return (
        min(sizes) >= stairs.SMALLEST
        and max(sizes) <= stairs.SIZES_DIFFER * min(sizes)
        and sum(sizes) >= stairs.SHARE_OF_THE_RISE * (steps[-1].after - steps[0].before)
        and max(gaps) <= stairs.GAPS_DIFFER * min(gaps)
        and max(step.end - step.start for step in steps) <= stairs.RISING_SHARE * min(gaps)
    )


def find_stairs(times: Series, values: Series) -> Stairs | None:
    """The last steps that are alike, unless the next is overdue."""
    steps = _steps(times, values) if values[-1] >= 2 * stairs.SMALLEST else []
    count = 1
    while count < len(steps) and _are_alike(steps[-count - 1 :]):
        count += 1
    if count < 2:
        return None
    found = Stairs(tuple(steps[-count:]), float(times[-1]))
    return found if found.now - steps[-1].end <= stairs.OVERDUE * found.seconds_apart else None

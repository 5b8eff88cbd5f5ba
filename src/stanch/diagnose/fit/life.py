"""Finds the latest stretch of a series' life in which it kept growing, and cuts it into segments.

Only what was never given back counts. A stretch is cut by equal gains and not by equal times, so a
pause or a quiet tail changes no segment but its own. One jump, however large, makes segments that
take no time, and is no growth.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stanch.diagnose.fit.envelope import Series, kept
from stanch.diagnose.thresholds import growth
from stanch.diagnose.thresholds.growth import Demand

_MOST_EDGES = 40  # Only this many of the rises are tried as the start and the end of a stretch.
Rows = NDArray[np.intp]


class Segment(NamedTuple):
    start: float
    end: float
    seconds: float
    rate: float
    error: float  # This is the standard error of the rate.

    @property
    def middle(self) -> float:
        return (self.start + self.end) / 2


@dataclass(frozen=True)
class Life:
    start: float
    seconds: float  # It grew for this long, not counting a single pause.
    segments: tuple[Segment, ...]
    rate: float
    gain: float
    has_stopped: bool
    is_at_rest: bool  # If it has stopped and this is False, it has begun again.
    gain_since: float  # It has gained this much since its end.
    longest_rest: float
    rests: tuple[float, ...]  # These are the times at which it began to rest between two rises.

    @property
    def end(self) -> float:
        return self.segments[-1].end

    @property
    def lately(self) -> float:
        """The start of the later part, which is furthest from warm-up."""
        return max(self.start, self.end - max(Demand.seconds, self.seconds / 2))

    def rate_of(self, times: Series, values: Series) -> float:
        """Return the rate of another series in this life's later segments, on the same clock."""
        if not len(times):
            return 0
        starts, ends, seconds, *_ = np.array(self.segments[-3:]).T
        before, after = np.interp([starts, ends], times, kept(values))
        return float(np.median((after - before) / seconds))

    def gain_of(self, times: Series, values: Series) -> float:
        """Return what another series kept in this life's later segments."""
        return float(
            np.ptp(np.interp([self.segments[-3:][0].start, self.end], times, kept(values)))
        )

    @property
    def cycle_seconds(self) -> float:
        """The mean time from one rise to the next if it grows in steps, or else zero."""
        return (self.rests[-1] - self.rests[0]) / (len(self.rests) - 1) if self.rests[1:] else 0

    @property
    def spread(self) -> tuple[float, float]:
        """The rates of the slowest and the fastest segment."""
        rates = [self.rate, *(segment.rate for segment in self.segments)]
        return min(rates), max(rates)

    @property
    def decay(self) -> float:
        """The last rate over the second if it fell in every segment, or else 1."""
        *_, rates, errors = np.array(self.segments).T
        if self.longest_rest > self.segments[-1].seconds / 2:
            return 1  # A pause is no decay.
        if len(rates) <= 2 or np.any(np.diff(rates) >= errors[1:] - growth.LEAST_FALL * rates[1:]):
            return 1
        # The first segment is left out, since warm-up before a straight line is no decay.
        is_clear = rates[1] - rates[-1] > growth.ERRORS / 2 * math.hypot(errors[1], errors[-1])
        return float(rates[-1] / rates[1]) if is_clear else 1

    @property
    def is_dying_away(self) -> bool:
        """Return whether the rate falls quickly, and has done so up to the end."""
        longest, last = max(growth.LONGEST_DECAY_SECONDS, self.end / 2), self.segments[-1]
        return self.decay < 1 and all(
            last.rate < earlier.rate * math.exp((earlier.middle - last.middle) / longest)
            for earlier in self.segments[:-1]
        )


def _jitter(times: Series, values: Series) -> float:
    """Return how far the lowest reading of a saw-tooth may lie above its true low."""
    steps, gaps = np.diff(values), np.diff(times)
    rate = steps.sum() / gaps.sum()
    return float(np.median(np.abs(steps - rate * gaps))) if steps.min() < 0 else 0


def _stretch(
    times: Series, values: Series, floor: Series, demand: Demand, since: int
) -> Rows | None:
    """Return the row at which the latest stretch starts, and then those that bound its segments."""
    rises = np.flatnonzero(np.diff(floor[since:])) + since + 1
    if len(rises) < demand.steps or floor[-1] - floor[since] < demand.rise:
        return None
    edges = rises[np.unique(np.linspace(0, len(rises) - 1, _MOST_EDGES).round().astype(int))]
    # The latest end comes first, and for each end the earliest start.
    last, first = (each.ravel() for each in np.meshgrid(edges[::-1], edges - 1, indexing="ij"))
    gain = floor[last] - floor[first]
    first, last, gain = (each[gain >= demand.rise] for each in (first, last, gain))
    # The bottom may be warm-up, and the very top a stray sample, so neither bounds a segment.
    shares = np.linspace(0.5 / demand.steps, 1 - growth.LEAST_FALL, demand.steps)
    rows = np.searchsorted(floor, floor[last, None] - gain[:, None] * (1 - shares))
    gaps = np.sort(np.diff(times[rows]), axis=1)
    wait = np.minimum(demand.share_of_age * (times[last] - times[0]), growth.LONGEST_WAIT)
    usual = gaps[:, (demand.steps - 2) // 2]
    is_long = usual * demand.steps >= np.maximum(demand.seconds, wait)
    is_even = gaps[:, 0] >= growth.LEAST_EVEN * gaps[:, -1]
    is_fast = (gain * np.ptp(shares) >= demand.rate * gaps.sum(axis=1)) | (
        gain >= growth.RISE_THAT_ALWAYS_COUNTS
    )
    for at in np.flatnonzero(is_long & is_even & is_fast):
        begin, inside = rows[at, 0], slice(first[at], last[at] + 1)
        was_as_high = values[:begin] >= (floor[begin] + floor[last[at]]) / 2
        # A series that stood this high for long, and came down, is on a tooth of its saw.
        if np.diff(times[: begin + 1])[was_as_high].sum() >= usual[at]:
            continue
        # The lows of a noisy series rise by chance too, but only a few times.
        is_often = np.count_nonzero(np.diff(floor[inside])) >= growth.ERRORS * demand.steps
        if is_often or gain[at] >= growth.ERRORS * _jitter(times[inside], values[inside]):
            return np.array([first[at], *rows[at]])
    return None


def _rests(times: Series, floor: Series, first: int, last: int) -> tuple[Rows, float]:
    """Return the rows at which the long rests of a stretch begin, and the longest rest."""
    rises = first + np.flatnonzero(np.diff(floor[first - 1 : last + 1]))
    seconds = times[np.searchsorted(floor, floor[rises], side="right") - 1] - times[rises]
    longest = float(seconds[:-1].max())
    return rises[seconds > longest / 2], longest


def _rate(times: Series, floor: Series, first: int, last: int) -> float:
    """Return the rate over whole cycles: from the start of one rest to the start of another."""
    rests, _ = _rests(times, floor, first, last)
    gaps = np.diff(times[[first, *rests, last]])
    # The last rest of a saw-tooth begins a whole tooth before its last, unfinished one.
    if len(rests) > 1 and max(gaps[0], gaps[-1] / 2) <= gaps[1:-1].max():
        first, last = rests[0], rests[-1]
    return float((floor[last] - floor[first]) / (times[last] - times[first]))


def _life(
    times: Series, clock: Series, floor: Series, found: Rows, demand: Demand, error: float
) -> Life:
    """Measure a stretch. Its rates go by `clock`, which may leave out a pause."""
    begin, rows = found[0], found[1:]
    gains, gaps = np.diff(floor[rows]), np.diff(clock[rows])
    # Sampling makes a gain of n samples uncertain by the root of n.
    errors = error * np.sqrt(gains / max(1, floor[-1])) / gaps
    columns = times[rows[:-1]], times[rows[1:]], gaps, gains / gaps, errors
    is_warming_up = len(gaps) > 2 and np.argmax(gains / gaps) == 0
    rate = _rate(clock, floor, rows[-3] if is_warming_up else rows[0], rows[-1])
    rests, longest = _rests(clock, floor, rows[0], rows[-1])
    wait = max(demand.seconds / demand.steps, growth.OVERDUE * longest, gaps.min() / 2)
    lately = floor[-1] - np.interp(clock[-1] - wait, clock, floor)
    is_at_rest = bool(lately < growth.LEAST_EVEN * rate * wait)
    is_overdue = clock[-1] - clock[rows[-1]] > max(wait, gaps.min())
    lead = min(clock[rows[0]] - clock[begin], gaps.max() / 2)
    return Life(
        start=float(times[rows[0]] - lead),
        seconds=float(lead + gaps.sum()),
        segments=tuple(map(Segment._make, np.column_stack(columns).tolist())),
        rate=rate,
        gain=float(floor[rows[-1]] - floor[begin]),
        has_stopped=bool(is_overdue or is_at_rest),
        is_at_rest=is_at_rest,
        gain_since=float(floor[-1] - floor[rows[-1]]),
        longest_rest=longest,
        rests=tuple(times[rests].tolist()) if longest > Demand.seconds / Demand.steps else (),
    )


def _without_pause(times: Series, values: Series, floor: Series, demand: Demand) -> Series | None:
    """Return a clock that stops for the longest standstill in the midst of growth, if any."""
    moves = np.flatnonzero(np.diff(values)) + 1
    rises = np.flatnonzero(np.diff(floor)) + 1
    # Many rises must lie on both sides, or a start-up and one late jump would do.
    if len(rises) < growth.ERRORS * demand.steps:
        return None
    moves = moves[(rises[demand.steps - 1] <= moves) & (moves <= rises[-demand.steps])]
    pauses = times[moves[1:] - 1] - times[moves[:-1]]
    if pauses.max() <= demand.seconds / 2:
        return None
    start = times[moves[np.argmax(pauses)]]
    clock: Series = times - np.clip(times - start, 0, pauses.max()) * (1 - 1e-6)
    return clock


def _latest(
    times: Series, clock: Series, values: Series, floor: Series, demand: Demand, error: float
) -> Life | None:
    life, since = None, 0
    # Far slower growth may follow a stretch that has stopped, as a leak does a load.
    while life is None or life.has_stopped:
        if (found := _stretch(clock, values, floor, demand, since)) is None:
            break
        life, since = _life(times, clock, floor, found, demand, error), found[-1]
    return life


def fit(times: Series, values: Series, demand: Demand, error: float = 0) -> Life | None:
    """Return the life of a series, or None if it never kept growing.

    `error` is the standard error of its last value.
    """
    floor = kept(values)
    if not len(times) or floor[-1] - floor[0] < demand.rise:
        return None
    life = _latest(times, times, values, floor, demand, error)
    clock = _without_pause(times, values, floor, demand)
    other = None if clock is None else _latest(times, clock, values, floor, demand, error)
    if life is None or other is None:
        return life or other
    # The real clock is kept unless the other one finds clearly more.
    more = (1 + growth.TOLERANCE) * life.gain
    return other if (other.has_stopped, -other.gain) < (life.has_stopped, -more) else life


def growing(times: Series, values: Series, demand: Demand) -> Life | None:
    """Return the life of a series only if its growth goes on."""
    life = fit(times, values, demand)
    return None if life is None or life.has_stopped else life

"""Decides whether a series keeps growing.

A window is cut into slices, and only each slice's lowest point counts. Warm-up, a single jump and a
saw-tooth all leave some slice no higher than the one before it.
"""

import math
import statistics
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations, pairwise

import numpy as np
from numpy.typing import NDArray

from stanch.diagnose.thresholds import trends
from stanch.diagnose.thresholds.trends import TrendCriteria

Series = NDArray[np.float64]


def later_part(start: float, end: float) -> float:
    """Return the start of a span's later part, which is furthest from warm-up."""
    return max(start, end - max(TrendCriteria.seconds, (end - start) / 2))


@dataclass(frozen=True)
class Trend:
    """Growth at this rate, seen from `start` to `end`."""

    rate: float
    start: float
    end: float
    # If the rate is falling, these are its last value over its first, and its time constant.
    decay: float = 1.0
    decay_seconds: float = math.inf

    @property
    def lately(self) -> float:
        return later_part(self.start, self.end)

    @property
    def is_dying_away(self) -> bool:
        """Return whether the rate decays quickly. A loop that slows as it leaks is far gentler."""
        return self.decay_seconds < max(
            trends.LONGEST_DECAY_SECONDS, trends.LONGEST_DECAY_IN_AGES * self.end
        )


def _windows(age: float, criteria: TrendCriteria) -> Iterator[float]:
    shortest = max(criteria.seconds, min(criteria.share_of_age * age, trends.LONGEST_WAIT))
    window = trends.LONGEST_WINDOW_IN_AGES * age
    while window > trends.DISTINCT_WINDOW * shortest:
        yield window
        window *= trends.NEXT_WINDOW
    if age >= shortest:
        yield shortest


def _lowest_points(times: Series, values: Series, edges: Series) -> tuple[Series, Series]:
    bounds = np.searchsorted(times, edges, side="right")
    spans = pairwise(bounds)
    rows = [low + int(np.argmin(values[low:high])) for low, high in spans if high > low]
    return times[rows], values[rows]


def _median_slope(times: Series, values: Series) -> float:
    slopes = [
        (values[later] - values[earlier]) / (times[later] - times[earlier])
        for earlier, later in combinations(range(len(times)), 2)
    ]
    return float(statistics.median(slopes)) if slopes else 0


def _jitter(times: Series, values: Series, rate: float) -> float:
    """Return how far a slice's lowest reading may lie above the true low of a saw-tooth."""
    steps = np.diff(values)
    if steps.min() >= 0:
        return 0
    return float(np.median(np.abs(steps - rate * np.diff(times))))


def _decay(low_times: Series, lows: Series, grain: float) -> tuple[float, float]:
    rises, gaps = np.diff(lows), np.diff(low_times)
    rates = rises / gaps
    # Sampling makes a rise of n grains uncertain by the root of n.
    errors = np.sqrt(rises * grain) / gaps
    falls = np.all(np.diff(rates) < errors[1:] - trends.LEAST_FALL_A_SLICE * rates[1:])
    least_fall = trends.LEAST_FALL_IN_ERRORS * math.hypot(errors[0], errors[-1])
    if not falls or rates[0] - rates[-1] < least_fall:
        return 1.0, math.inf
    decay = float(rates[-1] / rates[0])
    middles = low_times[1:] - gaps / 2
    return decay, float(middles[-1] - middles[0]) / -math.log(decay)


def _trend_in(
    times: Series, values: Series, window: float, criteria: TrendCriteria, grain: float
) -> Trend | None:
    end = float(times[-1])
    edges = np.linspace(end - window, end, criteria.slices + 1)
    low_times, lows = _lowest_points(times, values, edges)
    if len(lows) < criteria.slices:
        return None
    rises = np.diff(lows)
    usual_rise = float(statistics.median(rises))
    if rises.min() <= max(0, trends.LEAST_EVEN_RISE * usual_rise):
        return None
    if values[times > edges[-2]].max() - lows[-1] <= trends.LEAST_EVEN_RISE * usual_rise:
        return None  # The last slice began higher, but has stood still since.
    rate, inside = _median_slope(low_times, lows), times >= end - window
    jitter = _jitter(times[inside], values[inside], rate)
    if min(rises.sum(), usual_rise * len(rises)) < max(
        criteria.rise, trends.JITTER_MARGIN * jitter
    ):
        return None
    step = window / criteria.slices
    earlier = np.arange(end - window, times[0], -step)[::-1]
    if np.any(_lowest_points(times, values, earlier)[1] >= lows[-2]):
        return None  # The series stood about this high before, and came down.

    decay, decay_seconds = _decay(low_times, lows, grain)
    if decay < 1:
        rate = float(rises[-1] / (low_times[-1] - low_times[-2]))
    elif rises.max() > trends.JUMP_IN_USUAL_RISES * usual_rise:
        rate = usual_rise / step
    recent_rate = float((lows[-1] - lows[-3]) / (low_times[-1] - low_times[-3]))
    if rate > trends.WARM_UP_IN_RECENT_RATES * recent_rate:
        rate = recent_rate
    if rate < criteria.rate and rate * window < trends.RISE_THAT_ALWAYS_COUNTS and decay == 1:
        return None
    return Trend(rate, end - window, end, decay, decay_seconds)


def _rising_windows(times: Series, values: Series, criteria: TrendCriteria) -> list[float]:
    """Return the windows in which every slice rises. Testing all at once rejects a series fast."""
    windows = np.fromiter(_windows(float(times[-1] - times[0]), criteria), float)
    if not len(windows):
        return []
    edges = times[-1] - np.outer(windows, np.linspace(1, 0, criteria.slices + 1))
    bounds = np.searchsorted(times, edges, side="right")
    lows = np.minimum.reduceat(np.append(values, np.inf), bounds.ravel()).reshape(bounds.shape)
    return list(windows[np.all(lows[:, 1:-1] > lows[:, :-2], axis=1)].tolist())


def find_trend(
    times: Series, values: Series, criteria: TrendCriteria | None = None, grain: float = 0
) -> Trend | None:
    """Return growth that lasts up to the last reading, over the longest window that shows it.

    `grain` is the number of bytes that one sample of the series stands for.
    """
    criteria = criteria or TrendCriteria()
    if (
        len(times) < criteria.slices
        or values[-criteria.slices :].max() - values.min() < criteria.rise
    ):
        return None
    windows = _rising_windows(times, values, criteria)
    found = [t for w in windows if (t := _trend_in(times, values, w, criteria, grain))]
    if not found:
        return None
    # Warm-up before a straight line also looks like decay, but not in a later window.
    straight = [trend for trend in found if trend.decay > trends.STRAIGHT]
    recent = found[-1]
    if found[0].decay < 1 and (recent.decay <= trends.STRAIGHT or _has_slowed(recent, found[0])):
        return found[0] if found[0].rate >= criteria.rate else None
    return straight[0] if straight else found[0]


def _has_slowed(recent: Trend, whole: Trend) -> bool:
    """Return whether a window that is too noisy to show decay still fits the decay of the whole."""
    return whole.rate < trends.SLOWED * recent.rate


def _lows_since(times: Series, values: Series, start: float) -> tuple[Series, Series]:
    start = max(start, float(times[0]) - 1e-9)
    return _lowest_points(times, values, np.linspace(start, times[-1], trends.ENVELOPE_SLICES + 1))


def slope_between(times: Series, values: Series, start: float) -> float:
    """Return the rate of the lower envelope since `start`, whether or not it is a trend."""
    return _median_slope(*_lows_since(times, values, start))


def envelope_since(times: Series, values: Series, start: float) -> tuple[float, float]:
    """Return the lower envelope's rate, and how widely it strays from a straight line."""
    low_times, lows = _lows_since(times, values, start)
    rate = _median_slope(low_times, lows)
    return rate, float(np.ptp(lows - rate * low_times))

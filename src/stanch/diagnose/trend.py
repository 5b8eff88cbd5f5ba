"""Decides whether a series keeps growing.

A window is cut into slices, and only each slice's lowest point counts. Warm-up, a single
step and a saw-tooth all leave some slice no higher than the one before it.
"""

import math
import statistics
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations, pairwise

import numpy as np
from numpy.typing import NDArray

from stanch.units import MB

Series = NDArray[np.float64]

FLOOR = 1 * MB / 60  # bytes a second
_RISE_THAT_ALWAYS_COUNTS = 32 * MB
_LONGEST_WAIT = 600
_EVENNESS = 0.15
_JITTER_MARGIN = 3


@dataclass(frozen=True)
class TrendCriteria:
    """How much evidence to ask for."""

    seconds: float = 30
    slices: int = 5
    rise: float = 0.4 * MB
    rate: float = FLOOR
    share_of_age: float = 0.1  # a burst means less in a job that has run for long


@dataclass(frozen=True)
class Trend:
    rate: float
    start: float
    end: float
    # If the rate is falling: its last value over its first, and its time constant.
    decay: float = 1.0
    decay_seconds: float = math.inf

    @property
    def lately(self) -> float:
        """The start of its later part, which is furthest from warm-up."""
        return max(self.start, self.end - max(TrendCriteria.seconds, (self.end - self.start) / 2))

    @property
    def is_dying_away(self) -> bool:
        """A loop that slows as it leaks has a time constant beyond the job's age."""
        return self.decay_seconds < max(100, self.end / 2)


def _windows(age: float, criteria: TrendCriteria) -> Iterator[float]:
    shortest = max(criteria.seconds, min(criteria.share_of_age * age, _LONGEST_WAIT))
    window = 0.92 * age
    while window > 1.1 * shortest:
        yield window
        window *= 0.8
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
    """How far a slice's lowest reading may lie above the true low of a saw-tooth."""
    steps = np.diff(values)
    if steps.min() >= 0:
        return 0
    return float(np.median(np.abs(steps - rate * np.diff(times))))


def _decay(low_times: Series, lows: Series, grain: float) -> tuple[float, float]:
    rises, gaps = np.diff(lows), np.diff(low_times)
    rates = rises / gaps
    # Sampling makes a rise of n grains uncertain by the root of n.
    errors = np.sqrt(rises * grain) / gaps
    falls = np.all(np.diff(rates) < errors[1:] - 0.03 * rates[1:])
    if not falls or rates[0] - rates[-1] < 3 * math.hypot(errors[0], errors[-1]):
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
    if rises.min() <= max(0, _EVENNESS * usual_rise):
        return None
    if values[times > edges[-2]].max() - lows[-1] <= _EVENNESS * usual_rise:
        return None  # the last slice began higher, but has stood still since
    rate, inside = _median_slope(low_times, lows), times >= end - window
    jitter = _jitter(times[inside], values[inside], rate)
    if min(rises.sum(), usual_rise * len(rises)) < max(criteria.rise, _JITTER_MARGIN * jitter):
        return None
    step = window / criteria.slices
    earlier = np.arange(end - window, times[0], -step)[::-1]
    if np.any(_lowest_points(times, values, earlier)[1] >= lows[-2]):
        return None  # it stood about this high before, and came down

    decay, decay_seconds = _decay(low_times, lows, grain)
    if decay < 1:
        rate = float(rises[-1] / (low_times[-1] - low_times[-2]))
    elif rises.max() > 2.5 * usual_rise:  # a step on top of the slope
        rate = usual_rise / step
    recent_rate = float((lows[-1] - lows[-3]) / (low_times[-1] - low_times[-3]))
    if rate > 2 * recent_rate:  # most of the window was warm-up
        rate = recent_rate
    if rate < criteria.rate and rate * window < _RISE_THAT_ALWAYS_COUNTS and decay == 1:
        return None
    return Trend(rate, end - window, end, decay, decay_seconds)


def _rising_windows(times: Series, values: Series, criteria: TrendCriteria) -> list[float]:
    """Most series rise in no window, and this finds that out for all windows at once."""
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
    """Growth that lasts up to the last reading, over the longest window that shows it.

    `grain` is the number of bytes that one sample of the series stands for.
    """
    criteria = criteria or TrendCriteria()
    if (
        len(times) < criteria.slices
        or values[-criteria.slices :].max() - values.min() < criteria.rise
    ):
        return None
    windows = _rising_windows(times, values, criteria)
    trends = [t for w in windows if (t := _trend_in(times, values, w, criteria, grain))]
    if not trends:
        return None
    # Warm-up before a straight line also looks like decay, but not in a later window.
    straight = [trend for trend in trends if trend.decay > 0.9]
    recent = trends[-1]
    if trends[0].decay < 1 and (recent.decay <= 0.9 or _has_slowed(recent, trends[0])):
        return trends[0] if trends[0].rate >= criteria.rate else None
    return straight[0] if straight else trends[0]


def _has_slowed(recent: Trend, whole: Trend) -> bool:
    """Whether a window that is too noisy to show decay still fits the decay of the whole."""
    return whole.rate < 0.8 * recent.rate


def _lows_since(times: Series, values: Series, start: float) -> tuple[Series, Series]:
    start = max(start, float(times[0]) - 1e-9)
    return _lowest_points(times, values, np.linspace(start, times[-1], 6))


def slope_between(times: Series, values: Series, start: float) -> float:
    """The rate of the lower envelope since `start`, whether or not it is a trend."""
    return _median_slope(*_lows_since(times, values, start))


def envelope_since(times: Series, values: Series, start: float) -> tuple[float, float]:
    """That rate, and how widely the envelope strays from a straight line."""
    low_times, lows = _lows_since(times, values, start)
    rate = _median_slope(low_times, lows)
    return rate, float(np.ptp(lows - rate * low_times))

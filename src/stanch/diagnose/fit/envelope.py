"""Measures the lower envelope of a series, on which spikes and saw-teeth leave no mark."""

import math
import statistics
from itertools import combinations, pairwise

import numpy as np
from numpy.typing import NDArray

from stanch.diagnose.thresholds.growth import Demand

Series = NDArray[np.float64]


def kept(values: Series) -> Series:
    """Return, for each moment, how much of the value was never given back afterwards."""
    return np.minimum.accumulate(values[::-1])[::-1]


def _lows(times: Series, values: Series, start: float, end: float) -> tuple[Series, Series]:
    edges = np.linspace(max(start, times[0] - 1e-9), min(end, times[-1]), Demand.steps + 1)
    spans = pairwise(np.searchsorted(times, edges, side="right"))
    rows = [low + int(np.argmin(values[low:high])) for low, high in spans if high > low]
    return times[rows], values[rows]


def _median_slope(times: Series, values: Series) -> float:
    slopes = [
        (values[later] - values[earlier]) / (times[later] - times[earlier])
        for earlier, later in combinations(range(len(times)), 2)
    ]
    return float(statistics.median(slopes)) if slopes else 0


def slope_between(times: Series, values: Series, start: float, end: float = math.inf) -> float:
    """Return the envelope's rate in that time, whether or not the series keeps growing."""
    return _median_slope(*_lows(times, values, start, end)) if len(times) else 0


def envelope_since(times: Series, values: Series, start: float) -> tuple[float, float]:
    """Return the envelope's rate, and how widely it strays from a straight line."""
    low_times, lows = _lows(times, values, start, math.inf)
    rate = _median_slope(low_times, lows)
    return rate, float(np.ptp(lows - rate * low_times))

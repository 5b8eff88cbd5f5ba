"""A quick, generous look at which processes may be growing, and so merit a snapshot."""

import numpy as np

from stanch.diagnose.timeline import ProcessSeries, Timeline
from stanch.diagnose.trend import FLOOR, Series, Test, find_trend
from stanch.units import KB

_SITE = Test(seconds=6, slices=3, rise=100 * KB, rate=FLOOR / 2, share_of_age=0.02)
_SIZE = Test(seconds=6, slices=3, rise=400 * KB, share_of_age=0.02)
_COUNT = Test(seconds=6, slices=3, rise=3, rate=0, share_of_age=0.02)
_PATIENCE_WITH_IMPORTS = 120


def _rate(times: Series, values: Series, test: Test) -> float:
    trend = find_trend(times, values, test)
    return trend.rate if trend else 0


def _suspicion(series: ProcessSeries) -> float:
    # Imports take more than is charged to them, and a snapshot costs the job page faults.
    is_young = series.times[-1] < _PATIENCE_WITH_IMPORTS
    counted = series.times >= (series.imports_ended if is_young else 0)
    times = series.times[counted]
    if not series.last.sites or times[-1] - times[0] < _SIZE.seconds:
        return 0
    counts = series.of(lambda usage: usage.threads + usage.descriptors)[counted]
    size = (series.own + series.of(lambda usage: usage.shared_resident))[counted]
    rate = _rate(times, size, _SIZE) or _rate(times, counts, _COUNT)
    for site, all_values in series.sites.items():
        values = all_values[counted]
        if not rate and values[-1] - values.min() > 2 * series.noise(site):
            trend = find_trend(times, values, _SITE)
            if trend is None:
                continue
            # While the process's size does not move, samples must grow for longer.
            seconds = trend.end - trend.start
            size_moves = np.ptp(size[times >= trend.start]) > trend.rate * seconds / 3
            if size_moves or (seconds >= Test.seconds and trend.rate >= FLOOR):
                rate = trend.rate
    return rate


def suspects(timeline: Timeline) -> list[int]:
    """Process ids, fastest growing first."""
    rates = {series.process.id: _suspicion(series) for series in timeline.processes}
    forks = [s.process.id for s in timeline.processes if s.process.forked and s.last.sites]
    if forks:
        rates[forks[0]] += _rate(*timeline.lost_sharing(), _SIZE)
    return sorted((key for key in rates if rates[key]), key=lambda key: -rates[key])

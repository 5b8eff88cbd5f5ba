"""Takes a quick, generous look at which processes may be growing, and so merit a snapshot."""

import numpy as np

from stanch.diagnose.thresholds import resources, snapshots
from stanch.diagnose.thresholds.trends import FLOOR, TrendCriteria
from stanch.diagnose.timeline import ProcessSeries, Timeline
from stanch.diagnose.trend import Series, Trend, find_trend


def _rate(times: Series, values: Series, criteria: TrendCriteria) -> float:
    trend = find_trend(times, values, criteria)
    return trend.rate if trend else 0


def _is_telling(trend: Trend, times: Series, size: Series) -> bool:
    seconds = trend.end - trend.start
    rise, moved = trend.rate * seconds, np.ptp(size[times >= trend.start])
    if moved <= snapshots.SIZE_FOLLOWS * rise:  # Only the samples grow, and the process does not.
        return seconds >= TrendCriteria.seconds and trend.rate >= FLOOR
    return seconds >= snapshots.PATIENCE_WITH_SLIGHT or bool(min(rise, moved) >= snapshots.SLIGHT)


def _rate_of_unseen_jump(series: ProcessSeries) -> float:
    """Return the rate of a staircase that has jumped since the last snapshot, or 0."""
    # One snapshot for each jump is enough, since nothing changes between jumps.
    seen = series.snapshots[-1].time if series.snapshots else 0
    unseen = (own for own in series.staircases.values() if own.jumps[-1].start > seen)
    return max((own.size / own.seconds_apart for own in unseen), default=0)


def _apparent_rate(series: ProcessSeries) -> float:
    # Imports take more than is charged to them, and a snapshot costs the job page faults.
    is_young = series.times[-1] < snapshots.PATIENCE_WITH_IMPORTS
    counted = series.times >= (series.imports_ended if is_young else 0)
    times = series.times[counted]
    if not series.last.sites or times[-1] - times[0] < snapshots.OF_SIZE.seconds:
        return 0
    counts = series.of(lambda usage: usage.threads + usage.descriptors)[counted]
    size = series.with_shared[counted]
    candidates = [(size, snapshots.OF_SIZE)]
    for site, all_values in series.sites.items():
        values = all_values[counted]
        if values[-1] - values.min() > snapshots.RISE_IN_ERRORS * series.noise(site):
            candidates.append((values, snapshots.OF_SITE))
    for values, criteria in candidates:
        trend = find_trend(times, values, criteria)
        if trend and _is_telling(trend, times, size):
            return trend.rate
    return _rate(times, counts, snapshots.OF_COUNTS) or _rate_of_unseen_jump(series)


def suspects(timeline: Timeline) -> list[int]:
    """Return the ids of the processes that may be growing, the fastest first."""
    rates = {series.process.id: _apparent_rate(series) for series in timeline.processes}
    forks = [s.process.id for s in timeline.processes if s.process.forked and s.last.sites]
    if forks:
        rates[forks[0]] += _rate(*timeline.lost_sharing(), snapshots.OF_SIZE)
    # A driver keeps its tasks' results in Ray's store without touching them.
    for series in timeline.processes:
        if series.process.main and series.last.sites and timeline.readings[-1].shared.store:
            rates[series.process.id] += _rate(*timeline.object_store(), resources.OF_OBJECT_STORE)
    return sorted((key for key in rates if rates[key]), key=lambda key: -rates[key])

"""Takes a quick, generous look at which processes may be growing, and so merit a snapshot."""

from dataclasses import replace

import numpy as np

from stanch.diagnose.fit.envelope import Series, kept
from stanch.diagnose.fit.life import growing
from stanch.diagnose.measure.timeline import ProcessSeries, Timeline
from stanch.diagnose.thresholds import growth
from stanch.diagnose.thresholds.growth import FOR_A_SNAPSHOT, Demand

_OF_COUNTS = replace(FOR_A_SNAPSHOT, rise=FOR_A_SNAPSHOT.steps, rate=0)
# Two jumps earn the first snapshot, so that the third can be judged.
_OF_JUMPS = replace(FOR_A_SNAPSHOT, steps=2, rise=growth.OF_SIZE.rise)


def _rate(times: Series, values: Series, since: float, *demands: Demand) -> float:
    """Return the rate of a series that meets any demand, and has risen since that time."""
    if not len(times) or values[-1] <= np.interp(since, times, kept(values)):
        return 0
    lives = (growing(times, values, demand) for demand in demands)
    return next((life.rate for life in lives if life), 0)


def _apparent_rate(series: ProcessSeries) -> float:
    # Imports take more than is charged to them, and a snapshot costs the job page faults.
    counted = series.times >= series.at_work_since
    times, size = series.times[counted], series.with_shared[counted]
    if not series.last.sites or times[-1] - times[0] < FOR_A_SNAPSHOT.seconds:
        return 0
    # Nothing is learnt from a second snapshot of the same jump.
    seen = series.snapshots[-1].time if series.snapshots else 0
    if rate := _rate(times, size, seen, FOR_A_SNAPSHOT, growth.SLIGHT_FOR_A_SNAPSHOT):
        return rate
    for site, all_values in series.sites.items():
        values, least = all_values[counted], 2 * series.noise(site)
        if values[-1] - values.min() < max(least, Demand.rise):
            continue
        # Samples that grow while the process does not must do so for longer.
        is_followed = np.ptp(size[times > times[-1] - Demand.seconds]) > FOR_A_SNAPSHOT.rise / 2
        demands = [FOR_A_SNAPSHOT, growth.SLIGHT_FOR_A_SNAPSHOT] if is_followed else [Demand()]
        if rate := _rate(times, values, seen, *demands):
            return rate
        jumps = growing(times[:-2], kept(values)[:-2], _OF_JUMPS) if is_followed else None
        if jumps and jumps.end > seen and jumps.gain > growth.ERRORS * series.noise(site):
            return jumps.rate
    counts = series.of(lambda usage: usage.threads + usage.descriptors)[counted]
    return _rate(times, counts, seen, _OF_COUNTS)


def suspects(timeline: Timeline) -> list[int]:
    """Return the ids of the processes that may be growing, the fastest first."""
    rates = {series.process.id: _apparent_rate(series) for series in timeline.processes}
    forks = [s.process.id for s in timeline.processes if s.process.forked and s.last.sites]
    if forks:
        rates[forks[0]] += _rate(*timeline.lost_sharing(), 0, FOR_A_SNAPSHOT)
    # A driver keeps its tasks' results in Ray's store without touching them.
    for series in timeline.processes:
        if series.process.main and series.last.sites and timeline.readings[-1].shared.store:
            rates[series.process.id] += _rate(*timeline.object_store(), 0, growth.FILLING)
    return sorted((key for key in rates if rates[key]), key=lambda key: -rates[key])

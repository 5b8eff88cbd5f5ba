"""Finds the highest that a job's memory stood, and the spikes that keep coming back."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from stanch.diagnose.composition import Composition, heaviest, name_of, nearest_reading
from stanch.diagnose.fit.envelope import slope_between
from stanch.diagnose.measure.timeline import Timeline
from stanch.diagnose.model import Peak
from stanch.diagnose.pools import Recurrence
from stanch.diagnose.thresholds import devices, peaks
from stanch.recording.events import PeakReading, Place, Reading, Usage


class Spike(NamedTuple):
    peak: PeakReading
    rise: float
    line: Place | None


def _usual_at_the_end(timeline: Timeline) -> Reading:
    """Return the last reading, or the lowest recent one if the last has caught a spike."""
    times, held = timeline.times, timeline.held
    first = int(np.searchsorted(times, times[-1] - peaks.USUAL_SECONDS_AT_THE_END))
    low = first + int(np.argmin(held[first:]))
    rate = slope_between(times, held, times[-1] - peaks.LAST_SECONDS) if len(times) > 1 else 0
    grown = held[low] + rate * (times[-1] - times[low])
    return timeline.readings[low if is_spike(held[-1], grown) else -1]


def usual_at(timeline: Timeline, time: float) -> Reading | None:
    """Return the usual reading at a time: the higher of the lowest readings to either side."""
    times, held = timeline.times, timeline.held
    middle = int(np.searchsorted(times, time, side="right"))
    if middle == len(times):
        return _usual_at_the_end(timeline) if middle else None
    first = min(int(np.searchsorted(times, time - peaks.USUAL_SECONDS)), max(0, middle - 1))
    last = max(int(np.searchsorted(times, time + peaks.USUAL_SECONDS)), middle + 1)
    lows = [a + int(np.argmin(held[a:b])) for a, b in ((first, middle), (middle, last)) if b > a]
    return timeline.readings[max(lows, key=lambda row: held[row])]


def is_spike(held: float, usual: float) -> bool:
    return held - usual >= max(peaks.LEAST_SPIKE, peaks.LEAST_CAUSE_SHARE * usual)


def _as_spike(timeline: Timeline, peak: PeakReading) -> Spike | None:
    usual = usual_at(timeline, peak.time)
    if usual is None or not is_spike(peak.held, usual.held):
        return None
    before = {key: usual.processes[key] for key in peak.processes if key in usual.processes}
    rises = Composition.of(timeline.recording, peak.processes, before).rises
    return Spike(peak, peak.held - usual.held, max(rises, key=rises.__getitem__, default=None))


def _are_one(timeline: Timeline, first: Spike, second: Spike) -> bool:
    times = timeline.times
    between = timeline.held[(times > first.peak.time) & (times < second.peak.time)]
    if not len(between):
        return second.peak.time - first.peak.time < peaks.SAME_SPIKE_SECONDS
    lower = min(first, second, key=lambda spike: spike.peak.held)
    return bool(between.min() > lower.peak.held - peaks.FALL_BETWEEN_SPIKES * lower.rise)


def _spikes(timeline: Timeline) -> list[Spike]:
    found: list[Spike] = []
    for spike in filter(None, (_as_spike(timeline, s) for s in timeline.recording.peak_readings)):
        if found and _are_one(timeline, found[-1], spike):
            spike = max(found.pop(), spike, key=lambda each: each.peak.held)
        found.append(spike)
    return found


def _recurrence_of(spikes: list[Spike], now: float) -> Recurrence | None:
    if len(spikes) < 2:
        return None
    spikes = spikes[-4:]
    first, last = spikes[0], spikes[-1]
    # Old peaks are thinned out, so a longer gap may hide some spikes.
    period = min(b.peak.time - a.peak.time for a, b in pairwise(spikes))
    longest = max(b.peak.time - a.peak.time for a, b in pairwise(spikes))
    if now > last.peak.time + peaks.MISSED_PERIODS * longest:
        return None
    rises = [spike.rise for spike in spikes]
    is_growing = rises == sorted(rises) and last.rise > peaks.GROWING_SPIKE * first.rise
    growth = (last.rise - first.rise) / (last.peak.time - first.peak.time) if is_growing else 0
    ago = now - last.peak.time
    size = int(max(rises) + growth * max(0, ago))
    return Recurrence(size, growth, period, period - ago % period, last.line)


def recurrence_in(timeline: Timeline) -> Recurrence | None:
    """Return the tallest spike that has come from one line more than once, and still does."""
    by_line: dict[Place | None, list[Spike]] = {}
    for spike in _spikes(timeline):
        by_line.setdefault(spike.line, []).append(spike)
    found = (_recurrence_of(spikes, float(timeline.times[-1])) for spikes in by_line.values())
    return max(filter(None, found), key=lambda recurrence: recurrence.size, default=None)


def _scaled(usage: Usage, factor: float) -> Usage:
    sites = {site: (int(factor * n), int(factor * e)) for site, (n, e) in usage.sites.items()}
    return replace(usage, share=int(factor * usage.share), sites=sites)


def highest_moment(timeline: Timeline, at_death: PeakReading | None = None) -> PeakReading | None:
    """Return the highest moment, with any missing processes filled in from the nearest reading."""
    recording = timeline.recording
    top = max(recording.readings, key=lambda reading: reading.held, default=None)
    moments = [*recording.peak_readings, *filter(None, [at_death])]
    # A device's reading has the height of a step, but not what the step was made of.
    is_told = (
        top and recording.device and any(m.held >= devices.SAME_HEIGHT * top.held for m in moments)
    )
    if top and top.processes and not is_told:
        moments.append(PeakReading(top.time, top.held, top.processes))
    highest = max(moments, key=lambda moment: moment.held, default=None)
    near = highest and nearest_reading(recording, highest.time)
    if highest is None or near is None:
        return highest
    others = {key: usage for key, usage in near.processes.items() if key not in highest.processes}
    # The nearest reading may have caught the others at a peak, so they get only what is left.
    left = highest.held - sum(usage.share for usage in highest.processes.values())
    held = sum(usage.share for usage in others.values())
    if held > max(0, left):
        others = {key: _scaled(usage, max(0, left) / held) for key, usage in others.items()}
    return PeakReading(highest.time, highest.held, {**others, **highest.processes})


def peak_of(
    timeline: Timeline, recurrence: Recurrence | None, at_death: PeakReading | None
) -> Peak | None:
    if (moment := highest_moment(timeline, at_death)) is None:
        return None
    recording, usual = timeline.recording, usual_at(timeline, moment.time)
    before, usual_held = (usual.processes, min(usual.held, moment.held)) if usual else ({}, 0)
    made_of = Composition.of(recording, moment.processes, before)
    places = heaviest(made_of.sizes, moment.held)
    stands_out = is_spike(moment.held, usual_held)
    risen = heaviest(made_of.rises, moment.held)[:1] if stands_out else []

    def rise_of(key: int) -> int:
        was = before[key].share if stands_out and key in before else 0
        return moment.processes[key].share - was

    known = [key for key in moment.processes if key in recording.processes]
    recurs = recurrence and risen and recurrence.line == risen[0]
    return Peak(
        held_bytes=moment.held,
        seconds=round(moment.time, 1),
        usual_bytes=usual_held,
        process=name_of(recording, max(known, key=rise_of)) if known else None,
        lines=made_of.lines([*places[:1], *risen, *places]),
        every_seconds=round(recurrence.period, 1) if recurrence and recurs else None,
    )

"""Decides whether a job in which no leak was found can be called healthy yet."""

from typing import NamedTuple

import numpy as np

from stanch.diagnose.fit.envelope import kept, slope_between
from stanch.diagnose.fit.life import growing
from stanch.diagnose.judge.table import Ruling
from stanch.diagnose.measure.counted import are_too_few, keeps_rising
from stanch.diagnose.measure.timeline import Timeline
from stanch.diagnose.measure.totals import less
from stanch.diagnose.thresholds import evidence, phases
from stanch.diagnose.thresholds.growth import FLOOR, RECENT, Demand
from stanch.units import format_duration, format_rate


class Doubt(NamedTuple):
    """The reason why the job cannot be called healthy yet."""

    reason: str


class Creep(NamedTuple):
    """Slight unexplained growth. The job can be called healthy, but only with a higher floor."""

    floor: float
    note: str


def _too_early(timeline: Timeline) -> Doubt | None:
    times, recording, needed = timeline.times, timeline.recording, Demand.seconds
    if recording.device and len(times) and times[-1] - times[0] < phases.LEAST_SECONDS_ON_A_DEVICE:
        return Doubt(f"It has been in use for only {format_duration(times[-1] - times[0])}.")
    if any(are_too_few(series.snapshots) for series in timeline.processes):
        return Doubt("Only snapshots see its memory, and there have been too few.")
    began = max((restart.time for restart in recording.restarts), default=0)
    watched = max(0, float(times[-1]) - began) if len(times) else 0
    if watched < needed:
        return Doubt(
            f"The job was watched for {format_duration(watched)}; "
            f"telling a leak from warm-up takes at least {format_duration(needed)}."
        )
    # Workers come and go, so only a process that started early can delay a verdict.
    early = [series for series in timeline.processes if series.process.started < watched / 2]
    is_starting_up = early and all(series.is_starting_up for series in early)
    if is_starting_up and watched < phases.LONGEST_WAIT_FOR_IMPORTS:
        return Doubt("The job was still importing its libraries.")
    return None


def _unexplained_growth(timeline: Timeline, rulings: list[Ruling]) -> Doubt | Creep | None:
    whole = growing(timeline.times, timeline.held, RECENT)
    if whole is None or whole.is_dying_away:
        return None
    # Creep is not explained, since that of many processes could add up to a leak.
    known = [r.growth for r in rulings if r.limit.is_an_account]
    rest = less(timeline.times, timeline.held, known)
    rate = min(slope_between(*rest, start) for start in (whole.start, whole.lately))
    if rate < max(evidence.UNEXPLAINED_FLOOR, whole.rate / 2):
        return None
    floor_of_all = min(len(timeline.processes), evidence.MOST_FLOORS_SUMMED) * FLOOR
    if rate < floor_of_all:
        note = f"Its processes together grow by {format_rate(rate)}, with no cause found."
        return Creep(floor_of_all, note)
    span = format_duration(whole.seconds)
    return Doubt(
        f"Memory has grown by {format_rate(rate)} for the last {span}, with no cause found yet."
    )


def _first_signs(timeline: Timeline, rulings: list[Ruling]) -> Doubt | None:
    """Return a doubt about growth that is large, but too young or too seldom seen for a fit."""
    ruled = [ruling.growth for ruling in rulings if ruling.limit.is_an_account]
    for series in timeline.processes:
        if not ruled and keeps_rising(series.snapshots):
            return Doubt("Only snapshots see its memory, and each has found more.")
        known = [growth for growth in ruled if growth.series is series]
        at_work = series.times[-1] - series.imports_ended
        rate = slope_between(*less(series.times, series.own, known), series.times[-1] - at_work / 2)
        is_young = series.process.started < series.times[-1] / 2 and at_work < Demand.seconds
        if is_young and rate * at_work >= RECENT.rise:
            return Doubt(f"It has grown in the {format_duration(at_work)} since its imports.")
    return None


def _unanswered_alarm(timeline: Timeline, rulings: list[Ruling]) -> Doubt | None:
    """Return a doubt if what was called a leak is still held, and nothing has cleared it."""
    recording = timeline.recording
    alarms = [alarm.time for alarm in recording.alarms if alarm.kind == "leak"]
    is_told_otherwise = recording.healings or recording.restarts
    if not alarms or is_told_otherwise or recording.device or recording.devices:  # It has no pool.
        return None
    is_cleared = any(
        ruling.life.end > alarms[-1] - Demand.seconds
        and (ruling.course == "level at work" or ruling.growth.kind not in ("size", "unexamined"))
        and ruling.limit.ceiling != "too slight"
        for ruling in rulings
    )
    then = np.interp(alarms[-1], timeline.times, kept(timeline.held))
    before = np.interp(alarms[-1] - Demand.seconds, timeline.times, kept(timeline.held))
    if is_cleared or then - before < evidence.LIBRARYS_RISE:
        return None
    return Doubt(
        f"It was called a leak at {format_duration(alarms[-1])}. That growth is no longer seen, "
        "but the memory is still held."
    )


def doubt_about(timeline: Timeline, rulings: list[Ruling]) -> Doubt | Creep | None:
    doubt = _too_early(timeline) or _unanswered_alarm(timeline, rulings)
    growth = doubt or _unexplained_growth(timeline, rulings)
    return growth if isinstance(growth, Doubt) else _first_signs(timeline, rulings) or growth

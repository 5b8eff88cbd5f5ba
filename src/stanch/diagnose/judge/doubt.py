"""Decides whether a job in which no leak was found can be called healthy yet."""

from typing import NamedTuple

from stanch.diagnose.fit.envelope import slope_between
from stanch.diagnose.fit.life import growing
from stanch.diagnose.judge.table import Ruling
from stanch.diagnose.measure.counted import are_too_few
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
    if early and watched < phases.LONGEST_WAIT_FOR_IMPORTS:
        at_work = watched - min(series.imports_ended for series in early)
        if at_work < phases.LEAST_SECONDS_AFTER_IMPORTS:
            return Doubt("The job was still importing its libraries.")
    return None


def _unexplained_growth(timeline: Timeline, rulings: list[Ruling]) -> Doubt | Creep | None:
    whole = growing(timeline.times, timeline.held, RECENT)
    if whole is None or whole.is_dying_away:
        return None
    # Creep is not explained, since that of many processes could add up to a leak.
    known = [r.growth for r in rulings if r.limit.ceiling != "too slight" or r.limit.why]
    known = [
        r.growth
        for r in rulings
        if r.growth in known and r.limit.floor != evidence.UNEXPLAINED_FLOOR
    ]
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


def doubt_about(timeline: Timeline, rulings: list[Ruling]) -> Doubt | Creep | None:
    return _too_early(timeline) or _unexplained_growth(timeline, rulings)

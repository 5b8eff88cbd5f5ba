"""Decides whether a job in which no leak was found can be called healthy yet."""

from typing import NamedTuple

from stanch.diagnose.case import Case
from stanch.diagnose.counted import are_too_few
from stanch.diagnose.thresholds import phases, reporting, unheld
from stanch.diagnose.thresholds.trends import FLOOR, TrendCriteria
from stanch.diagnose.trend import find_trend
from stanch.units import format_duration, format_rate, format_size


class Doubt(NamedTuple):
    """The reason why the job cannot be called healthy yet."""

    reason: str


class Creep(NamedTuple):
    """Slight unexplained growth. The job can be called healthy, but only with a higher floor."""

    floor: float
    note: str


def _too_early(case: Case) -> Doubt | None:
    times, needed = case.timeline.times, TrendCriteria.seconds
    began = max((restart.time for restart in case.timeline.recording.restarts), default=0)
    watched = max(0, float(times[-1]) - began) if len(times) else 0
    if watched < needed:
        return Doubt(
            f"The job was watched for {format_duration(watched)}; "
            f"telling a leak from warm-up takes at least {format_duration(needed)}."
        )
    early = [p for p in case.processes if p.info.started < phases.EARLY_START_IN_AGES * watched]
    if early and watched < phases.LONGEST_WAIT_FOR_IMPORTS:
        at_work = watched - min(process.series.imports_ended for process in early)
        if at_work < phases.LEAST_SECONDS_AFTER_IMPORTS:
            return Doubt("The job was still importing its libraries.")
    return None


def _too_new(case: Case) -> Doubt | None:
    recording, times = case.timeline.recording, case.timeline.times
    if recording.device and len(times) and times[-1] - times[0] < phases.LEAST_SECONDS_ON_A_DEVICE:
        return Doubt(f"It has been in use for only {format_duration(times[-1] - times[0])}.")
    if any(are_too_few(process.series.snapshots) for process in case.processes):
        return Doubt("Only snapshots see its memory, and there have been too few.")
    return None


def _unexplained_growth(case: Case) -> Doubt | Creep | None:
    trend = find_trend(case.timeline.times, case.timeline.held, reporting.RECENT_GROWTH)
    if trend is None or trend.is_dying_away:
        return None
    rate = min(case.unexplained_rate(trend.start), case.unexplained_rate(trend.lately))
    if rate < max(unheld.UNEXPLAINED_FLOOR, unheld.UNEXPLAINED_SHARE * trend.rate):
        return None
    floor_of_all = min(len(case.processes), unheld.MOST_FLOORS_SUMMED) * FLOOR
    if rate < floor_of_all:
        note = f"Its processes together grow by {format_rate(rate)}, with no cause found."
        return Creep(floor_of_all, note)
    span = format_duration(trend.end - trend.start)
    return Doubt(
        f"Memory has grown by {format_rate(rate)} for the last {span}, with no cause found yet."
    )


def _unexplained_staircase(case: Case) -> Doubt | None:
    for process in case.processes:
        for growth in process.unclaimed:
            if (
                (staircase := growth.staircase)
                and staircase.trend
                and process.size_confirms(staircase.trend)
            ):
                size, gap = format_size(staircase.size), format_duration(staircase.seconds_apart)
                return Doubt(f"Memory has grown by {size} every {gap}, with no cause found yet.")
    return None


def doubt_about(case: Case) -> Doubt | Creep | None:
    return (
        _too_new(case)
        or _too_early(case)
        or _unexplained_staircase(case)
        or _unexplained_growth(case)
    )

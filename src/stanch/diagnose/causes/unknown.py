"""Whatever keeps growing that no other cause has claimed. It is never called a leak."""

from stanch.diagnose.case import SIZE_CRITERIA, Case, Patient
from stanch.diagnose.growth import Growth
from stanch.diagnose.trend import FLOOR, Trend, slope_between
from stanch.recording.events import NOT_STARTED_BY_STANCH
from stanch.units import format_rate

ORDER = 99
_UNEXPLAINED_FLOOR = 4 * FLOOR


def _note_creep(case: Case, patient: Patient, rate: float) -> None:
    """Libraries' own buffers wander by this much, so it does not spoil a steady verdict."""
    case.floor = _UNEXPLAINED_FLOOR
    case.notes.append(f"{patient.process.name} grows by {format_rate(rate)}, with no cause found.")


def _lacks_holder(growth: Growth) -> bool:
    return growth.holder.is_orphan if growth.holder else growth.kind != "garbage"


def _unexamined(case: Case, patient: Patient) -> None:
    for growth in patient.claim(lambda g: _lacks_holder(g) and g.trend):
        trend = growth.trend
        if trend is None or not patient.size_confirms(trend):
            continue
        # One step of the allocator would confirm a small rise, so that needs a slope.
        is_small = trend.rate * (trend.end - trend.start) < SIZE_CRITERIA.rise
        if is_small and not patient.series.trend:
            continue
        if is_small and growth.kind == "unowned" and trend.rate < _UNEXPLAINED_FLOOR:
            _note_creep(case, patient, trend.rate)
        else:
            case.report(
                patient,
                growth,
                verdict="undecided",
                cause="unknown",
                why="What this line allocates keeps growing. No holder has been found yet, and it "
                "may be a buffer or a cache that is still filling.",
                advice="Let the job run longer.",
            )


def _kind_of_memory(patient: Patient, trend: Trend) -> str:
    series = patient.series
    in_heap = slope_between(series.times, series.of(lambda usage: usage.heap), trend.start)
    if in_heap > trend.rate / 2:
        return "Most of it is in malloc's main heap: small and medium arrays, or native objects."
    return (
        "Most of it is private memory outside malloc's main heap: large arrays, small Python "
        "objects, or what other threads allocate."
    )


def _untraced(case: Case, patient: Patient) -> None:
    trend, rate = patient.size_trend, patient.unexplained_rate
    if trend is None or trend.is_dying_away or rate < max(FLOOR, trend.rate / 2):
        return
    if case.unexplained_rate(trend.start) < rate / 2:
        return
    if rate < _UNEXPLAINED_FLOOR:
        _note_creep(case, patient, rate)
        return
    blind = patient.process.blind
    reason = f"It is seen from outside only: {blind}." if blind else "No sample explains it."
    if blind == NOT_STARTED_BY_STANCH:
        reason = _kind_of_memory(patient, trend)
    case.report(
        patient,
        None,
        verdict="undecided",
        cause="unknown",
        bytes_per_second=rate,
        why=f"The process keeps growing, and may be leaking or filling a buffer. {reason}",
        advice="Let the job run longer, and see whether it levels off.",
    )


def explain(case: Case) -> None:
    for patient in case.patients:
        _unexamined(case, patient)
        _untraced(case, patient)

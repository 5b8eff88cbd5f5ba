"""Whatever keeps growing that no other cause has claimed. It is never called a leak."""

from stanch.diagnose.case import Case, Patient
from stanch.diagnose.trend import FLOOR

ORDER = 99
_UNEXPLAINED_FLOOR = 4 * FLOOR


def _unexamined(case: Case, patient: Patient) -> None:
    for growth in patient.claim(lambda g: g.kind in ("unexamined", "unowned") and g.trend):
        if growth.trend and patient.size_confirms(growth.trend):
            case.report(
                patient,
                growth,
                verdict="undecided",
                cause="unknown",
                why="What this line allocates keeps growing. The snapshots do not yet show who "
                "holds it, so it may be a buffer that is still filling.",
                advice="Let the job run longer.",
            )


def _untraced(case: Case, patient: Patient) -> None:
    trend, rate = patient.size_trend, patient.unexplained_rate
    if trend is None or trend.is_dying_away or rate < max(_UNEXPLAINED_FLOOR, trend.rate / 2):
        return
    if case.unexplained_rate(trend.start) < rate / 2:
        return
    blind = patient.process.blind
    reason = f"It is seen from outside only: {blind}." if blind else "No sample explains it."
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

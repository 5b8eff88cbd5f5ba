"""Code removes items under a test that could not be evaluated: it may be a ceiling."""

from pathlib import Path

from stanch.diagnose.case import BENEFIT_OF_THE_DOUBT_SECONDS, Case

ORDER = 47


def explain(case: Case) -> None:
    if case.timeline.times[-1] > BENEFIT_OF_THE_DOUBT_SECONDS:
        return
    for patient, growth, holder in case.claim_held(lambda h: h.node.unread_guard):
        guard = holder.node.unread_guard
        assert guard is not None
        case.report(
            patient,
            growth,
            verdict="undecided",
            cause="unknown",
            why=f"The test at {Path(guard.file).name}:{guard.line} removes items from it, "
            "but its limit could not be read.",
            advice="Check that this test can ever pass, or let the job run longer.",
        )

"""A test may be a ceiling, but could not be evaluated, or its limit keeps rising."""

from pathlib import Path

from stanch.diagnose.case import BENEFIT_OF_THE_DOUBT_SECONDS, Case

ORDER = 47


def explain(case: Case) -> None:
    if case.timeline.times[-1] > BENEFIT_OF_THE_DOUBT_SECONDS:
        return
    claimed = case.claim_held(lambda h: h.node.unread_guard or h.receding_guard)
    for patient, growth, holder in claimed:
        if holder.receding_guard:
            test, doubt = holder.receding_guard.place, "limits it, but that limit keeps rising"
            advice = "Check that this limit has a top, or let the job run longer."
        else:
            test = holder.node.unread_guard
            doubt = "removes items from it, but its limit could not be read"
            advice = "Check that this test can ever pass, or let the job run longer."
        assert test is not None
        case.report(
            patient,
            growth,
            verdict="undecided",
            cause="unknown",
            why=f"The test at {Path(test.file).name}:{test.line} {doubt}.",
            advice=advice,
        )

"""A test may be a ceiling, but could not be evaluated, or its limit keeps rising."""

from collections.abc import Iterator

from stanch.diagnose.case import Case
from stanch.diagnose.claims import Claim, Explanation
from stanch.diagnose.thresholds import ceilings
from stanch.recording.events import short_place


def explain(case: Case) -> Iterator[Claim]:
    held = case.growing_holders(lambda h: h.node.unread_guard or h.receding_guard)
    for process, growth, holder in held:
        if growth.age > ceilings.BENEFIT_OF_THE_DOUBT_SECONDS:
            continue
        if holder.receding_guard:
            test, doubt = holder.receding_guard.place, "limits it, but that limit keeps rising"
            advice = "Check that this limit has a top, or let the job run longer."
        else:
            test = holder.node.unread_guard
            doubt = "removes items from it, but its limit could not be read"
            advice = "Check that this test can ever pass, or let the job run longer."
        assert test is not None
        yield Explanation(
            process=process,
            takes=[growth],
            growth=growth,
            verdict="undecided",
            cause="unknown",
            why=f"The test at {short_place(test.file, test.line)} {doubt}.",
            advice=advice,
        )

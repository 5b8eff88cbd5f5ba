"""Helps the causes for which a traced run can find the call that keeps a reference."""

from dataclasses import replace

from stanch.diagnose.case import Case
from stanch.diagnose.claims import Explanation
from stanch.diagnose.growth import Growth
from stanch.diagnose.lines import distinct
from stanch.diagnose.natives import traced_run_of
from stanch.diagnose.thresholds import unheld
from stanch.recording.events import short_place

TRY_A_RELEASE = (
    "`stanch fix --releases` looks for a release without the leak, and "
    "`stanch report --markdown` is a bug report."
)


def with_its_call(case: Case, growth: Growth, claim: Explanation) -> Explanation:
    traced_run = traced_run_of(case, growth)
    call = traced_run.calls[0] if traced_run and traced_run.calls else None
    if call is None or call.count < unheld.FEWEST_OBJECTS_OF_A_CALL:
        return claim
    where = short_place(call.place.file, call.place.line)
    return replace(
        claim,
        cause="refcount_leak",
        orphan_type=call.type,
        lines=distinct(case.lines.at([call.place], "keeps"), case.lines_of(growth)),
        why=f"The call at {where} takes a reference to each {call.type} that it is given, and "
        "does not give it back. Nothing in Python refers to them, so nothing can free them.",
        proof=f"When a snapshot ran on, {call.count} {call.type} objects each gained a reference "
        "across that line, and still had it once the job had let go of them.",
        advice="The fault is in the library that this line calls. Do the same another way, or "
        f"pass it one object again and again. {TRY_A_RELEASE}",
    )

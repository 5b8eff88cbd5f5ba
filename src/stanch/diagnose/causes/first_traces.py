"""A framework's first few traces can take minutes, and their memory must not pass for a leak."""

from collections.abc import Iterator

from stanch.diagnose.case import Case, ProcessCase
from stanch.diagnose.causes._frameworks import framework_growth
from stanch.diagnose.claims import Claim, Excuse, Explanation
from stanch.diagnose.growth import merged


def _explain(case: Case, process: ProcessCase) -> Iterator[Claim]:
    if process.comparison is None:
        return
    first, last = process.comparison.first.snapshot, process.comparison.last.snapshot
    before = {counter.id: counter.count for counter in first.counters}
    left = list(process.unclaimed)
    for counter in last.counters:
        is_new = counter.kind == "traces" and before.get(counter.id, 0) < counter.count
        growths = framework_growth(case, left, counter.framework) if is_new else []
        if not growths:
            continue
        left = [growth for growth in left if growth not in growths]
        whole = merged(growths)
        if not whole.trend:
            yield Excuse(process=process, takes=growths)
            continue
        yield Explanation(
            process=process,
            takes=growths,
            growth=whole,
            verdict="undecided",
            cause="unknown",
            why=f"{counter.framework} has traced `{counter.name}` {counter.count} times, "
            "some of them lately. It may be warming up.",
            advice="Let the job run longer.",
        )


def explain(case: Case) -> Iterator[Claim]:
    for process in case.processes:
        yield from _explain(case, process)

"""Ray's object store takes memory as its pages are first written, and keeps it."""

from collections.abc import Iterator

from stanch.diagnose.case import Case
from stanch.diagnose.causes._ceilings import being_written
from stanch.diagnose.claims import Claim
from stanch.diagnose.thresholds import resources
from stanch.diagnose.trend import find_trend


def _has_its_leak(case: Case) -> bool:
    return any(finding.cause == "container_growth" for finding in case.shared_findings)


def explain(case: Case) -> Iterator[Claim]:
    store = case.timeline.readings[-1].shared.store
    if store is None or store.held >= store.capacity or _has_its_leak(case):
        return
    if trend := find_trend(*case.timeline.object_store(), resources.OF_OBJECT_STORE):
        yield being_written(
            max(case.processes, key=lambda process: process.series.last.shared_resident),
            store,
            trend.rate,
            lines=[],
            holder="Ray's object store",
            why="It has a fixed size, and takes memory as it is written. Whether its objects "
            "are ever released cannot be seen; if not, Ray will spill them to disk.",
            advice="If it does not fit, lower object_store_memory.",
        )

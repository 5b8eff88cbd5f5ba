"""Ray's object store takes memory as its pages are first written, and keeps it."""

from collections.abc import Iterator

from stanch.diagnose.case import Case
from stanch.diagnose.causes._ceilings import being_written
from stanch.diagnose.claims import Claim
from stanch.diagnose.thresholds import resources
from stanch.diagnose.trend import find_trend


def explain(case: Case) -> Iterator[Claim]:
    timeline = case.timeline
    store = timeline.readings[-1].shared.store
    if store is None or store.held >= store.capacity:
        return
    times, held = timeline.exact(lambda r: r.shared.store.held if r.shared.store else 0)
    trend = find_trend(times, held, resources.OF_OBJECT_STORE)
    if trend is None:
        return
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

"""Ray's object store takes memory as its pages are first written, and keeps it."""

from dataclasses import replace

from stanch.diagnose.case import SHARES_CRITERIA, Case
from stanch.diagnose.causes._ceilings import being_written
from stanch.diagnose.trend import find_trend

ORDER = 68


def explain(case: Case) -> None:
    timeline = case.timeline
    store = timeline.readings[-1].shared.store
    if store is None or store.held >= store.capacity:
        return
    times, held = timeline.exact(lambda r: r.shared.store.held if r.shared.store else 0)
    trend = find_trend(times, held, replace(SHARES_CRITERIA, seconds=12))
    if trend is None:
        return
    case.report(
        max(case.patients, key=lambda patient: patient.series.last.shared_resident),
        None,
        **being_written(store.held, store.capacity, trend.rate),
        holder="Ray's object store",
        why="It has a fixed size, and takes memory as it is written. Whether its objects "
        "are ever released cannot be seen; if not, Ray will spill them to disk.",
        advice="If it does not fit, lower object_store_memory.",
    )

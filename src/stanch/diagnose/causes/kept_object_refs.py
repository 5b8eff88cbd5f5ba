"""A container keeps Ray's ObjectRefs, and each keeps an object in the store."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from stanch.diagnose.case import Case, ProcessCase
from stanch.diagnose.claims import Claim, Explanation
from stanch.diagnose.growth import Growth
from stanch.diagnose.holders import Holder
from stanch.diagnose.thresholds import resources, trends
from stanch.diagnose.trend import Series, Trend, find_trend
from stanch.recording.events import ObjectStore
from stanch.units import format_size


def _new_references(holder: Holder) -> int:
    is_limited = holder.ceiling or holder.node.unread_guard or holder.is_orphan
    counts = [state.node.object_refs for state in holder.states]
    # Such a small holder may have no old sample to show that it accumulates, but an even pace does.
    is_even = holder.even_pace(counts) > 0
    if is_limited or not (holder.is_container and (holder.accumulates or is_even)):
        return 0
    return counts[-1] - counts[0]


def _top_holder(case: Case) -> tuple[ProcessCase, Holder] | None:
    found = [
        (process, holder)
        for process in case.processes
        for holder in (process.comparison.holders if process.comparison else ())
        if _new_references(holder) >= resources.FEWEST_NEW_REFERENCES
    ]
    return max(found, key=lambda pair: _new_references(pair[1]), default=None)


def _growths_of(process: ProcessCase, holder: Holder) -> list[Growth]:
    return [growth for growth in process.unclaimed if growth.holder is holder]


def _until_it_spilled(
    times: Series, held: Series, store: ObjectStore, is_sure: bool
) -> Trend | None:
    spills_at = resources.SPILLS_AT * store.capacity
    if store.held < spills_at:
        return find_trend(times, held, resources.OF_OBJECT_STORE if is_sure else trends.OF_SHARES)
    end = 1 + int(np.argmax(held >= spills_at))
    return find_trend(times[:end], held[:end], resources.OF_OBJECT_STORE)


def _leak(
    case: Case, process: ProcessCase, holder: Holder, store: ObjectStore, rate: float
) -> Explanation:
    before, after = holder.states[0].node.object_refs, holder.node.object_refs
    own = _growths_of(process, holder)
    gains = sum((growth.gains() for growth in own), Counter[int]())
    keeps = holder.node.keeps
    return Explanation(
        process=process,
        takes=own,
        cause="container_growth",
        is_shared=True,
        bytes_per_second=rate,
        held_bytes=store.held,
        seconds_until_full=max(0, store.capacity - store.held) / rate,
        lines=case.lines.keeping(keeps, gains) if gains else case.lines.keeping_unsampled(keeps),
        holder=holder.path,
        holder_detail=f"{holder.node.type} of {holder.last.length:,.0f}",
        why="Each ObjectRef in it keeps an object in Ray's store, and nothing limits it. Once the "
        f"store's {format_size(store.capacity)} are full, Ray fills the disk.",
        evidence=[f"Its ObjectRefs went from {before:,} to {after:,}."],
        advice="Drop each ObjectRef once you have its result, and keep only what you need of that.",
    )


def explain(case: Case) -> Iterator[Claim]:
    store = case.timeline.readings[-1].shared.store
    if store is None or not (top_holder := _top_holder(case)):
        return
    times, held = case.timeline.object_store()
    is_sure = any(growth.trend for growth in _growths_of(*top_holder))
    if trend := _until_it_spilled(times, held, store, is_sure):
        yield _leak(case, *top_holder, store, trend.rate)

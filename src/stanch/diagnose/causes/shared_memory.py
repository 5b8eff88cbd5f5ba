"""Shared memory grows, because segments multiply or the pages of a fixed set are written."""

from collections.abc import Iterator
from dataclasses import replace

from stanch.diagnose.case import Case
from stanch.diagnose.causes._ceilings import being_written, filling_up
from stanch.diagnose.claims import Claim, Explanation
from stanch.diagnose.lines import distinct
from stanch.diagnose.thresholds import resources, trends, unheld
from stanch.diagnose.trend import Trend, find_trend, slope_between
from stanch.recording.events import Reading, SharedMemory


def _filling(case: Case, shared: SharedMemory, rate: float) -> Explanation:
    return being_written(
        case.process(shared.creator),
        shared,
        rate,
        holder="shared memory",
        lines=case.lines.stack(shared.site, "allocates"),
        why="The segments have a fixed size, and take memory as they are written.",
        advice="If they do not fit, make them smaller.",
    )


def _never_unlinked(case: Case, shared: SharedMemory) -> Explanation:
    return Explanation(
        process=case.process(shared.creator),
        cause="shared_memory_leak",
        lines=case.lines.stack(shared.site, "allocates"),
        why="Shared-memory segments are closed but not unlinked. They stay in "
        "/dev/shm, where no process's size shows them.",
        advice="Call unlink() on each segment once its last reader is done.",
    )


def _kept_mapped(case: Case, shared: SharedMemory, trend: Trend) -> Explanation:
    process = max(case.processes, key=lambda other: other.series.last.shared_resident)
    growth, lines = process.lengthening(), case.lines.stack(shared.site, "allocates")
    if growth and growth.holder and growth.holder.ceiling:
        age = max(0, trend.end - growth.holder.last.time)
        return filling_up(process, growth, shared.held, trend.rate, age)
    claim = Explanation(
        process=process,
        takes=[growth] if growth else [],
        growth=growth,
        cause="shared_memory_leak",
        lines=distinct(case.lines_of(growth), lines) if growth else lines,
        why="Ever more shared-memory segments are kept mapped.",
        advice="Close and unlink each one. Clone a DataLoader's batch to keep it.",
    )
    graph = next((f for f in process.findings if f.cause == "autograd_retention"), None)
    if graph is None or (growth and growth.holder and growth.holder.node.keeps):
        return claim
    why = "The graphs that it keeps have saved a DataLoader's batches, which lie in shared memory."
    return replace(
        claim, growth=None, lines=graph.lines, holder=graph.holder, why=why, advice=graph.advice
    )


def _multiplying(case: Case, shared: SharedMemory, trend: Trend) -> Explanation:
    is_mapped = shared.unmapped < resources.UNMAPPED_SHARE * shared.held
    return replace(
        _kept_mapped(case, shared, trend) if is_mapped else _never_unlinked(case, shared),
        bytes_per_second=trend.rate,
        held_bytes=shared.held,
        is_shared=True,
        release_is_proof=False,
        evidence=[f"The job has {shared.segments:,} segments."],
    )


def _outside_object_store(reading: Reading) -> int:
    shared = reading.shared
    return shared.held - (shared.store.held if shared.store else 0)


def explain(case: Case) -> Iterator[Claim]:
    timeline = case.timeline
    trend = find_trend(*timeline.exact(_outside_object_store), trends.OF_SHARES)
    if trend is None or trend.is_dying_away:
        return
    if case.unexplained_rate(trend.start) < unheld.UNEXPLAINED_SHARE * trend.rate:
        return
    shared = timeline.readings[-1].shared
    capacity = timeline.exact(lambda reading: reading.shared.capacity)
    if slope_between(*capacity, trend.start) >= resources.NEW_SEGMENTS_SHARE * trend.rate:
        yield _multiplying(case, shared, trend)
    elif shared.capacity > shared.held:
        yield _filling(case, shared, trend.rate)

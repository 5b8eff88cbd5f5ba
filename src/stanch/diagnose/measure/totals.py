"""Adds what only the kernel counts: threads, descriptors, processes, shared and copied pages, and
whatever is left of each process's size."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from stanch.diagnose.fit.envelope import Series
from stanch.diagnose.fit.life import Life
from stanch.diagnose.measure.groups import grouped
from stanch.diagnose.measure.growth import Curve, Growth, merged
from stanch.diagnose.measure.holders import Comparison, Holder
from stanch.diagnose.measure.split import split_growth
from stanch.diagnose.measure.timeline import ProcessSeries, Timeline
from stanch.diagnose.thresholds.growth import FEWEST_NEW, FILLING, OF_SIZE
from stanch.recording.events import Reading


@dataclass(eq=False)
class Measured:
    """All that is measured in one process."""

    series: ProcessSeries
    comparison: Comparison | None  # This is None unless the process has two snapshots.
    growths: list[Growth]

    def add(self, growth: Growth) -> None:
        self.growths = [growth, *(each for each in self.growths if each not in growth.parts)]

    def lengthening(self) -> Growth | None:
        """Return the lengthening container that is likeliest to hold growth that samples miss."""
        found = [
            (growth.values[-1] > 0, holder.last.length - holder.states[0].length, growth)
            for growth in self.growths
            if (holder := growth.holder) and holder.is_container and growth.kind == "held"
            if not holder.has_growing_graph
        ]
        return max(found, key=lambda row: row[:2])[-1] if found else None


def less(times: Series, values: Series, growths: Iterable[Growth]) -> Curve:
    """Return what is left of a size without these growths."""
    return Curve(times, values - sum(growth.gained_by(times) for growth in growths))


def _around(like: Growth, part: Growth | None) -> Growth:
    """Return a growth that has this part's holder and samples."""
    return replace(like, shares=part.shares, holder=part.holder, parts=[part]) if part else like


def _threads(process: Measured) -> Iterator[Growth]:
    series = process.series
    held = [g for g in process.growths if g.kind == "held" and g.holder and g.holder.is_many]
    held.sort(key=lambda growth: -growth.rate)
    whole = merged(held, "threads", held[0].holder) if held else Growth(series, "threads", {})
    yield replace(whole, count=Curve(series.times, series.of(lambda usage: usage.threads)))


def _new_files(holder: Holder | None) -> int:
    return holder.node.files - holder.states[0].node.files if holder and holder.is_container else 0


def _descriptors(process: Measured) -> Iterator[Growth]:
    series = process.series
    count = Curve(series.times, series.of(lambda usage: usage.descriptors))
    part = max(process.growths, key=lambda growth: _new_files(growth.holder), default=None)
    part = part if part and _new_files(part.holder) > 0 else None
    yield _around(Growth(series, "descriptors", {}, count=count), part)


def _alone(timeline: Timeline, growths: Iterable[Growth]) -> Iterator[Growth]:
    """Leave out the threads or descriptors that came with new workers or segments."""
    for growth in growths:
        if life := growth.life:
            counts = [len(r.processes) + r.shared.segments for r in timeline.readings]
            before, after = np.interp([life.start, life.end], timeline.times, counts)
            if after - before < FEWEST_NEW:
                yield growth


def _new_references(holder: Holder) -> int:
    counts = [state.node.object_refs for state in holder.states]
    return counts[-1] - counts[0] if holder.is_container and holder.accumulates else 0


def _store(timeline: Timeline, processes: list[Measured]) -> Iterator[Growth]:
    """Yield Ray's object store, with the container of ObjectRefs that fills it, if any."""
    parts = [
        (_new_references(g.holder), g)
        for process in processes
        for g in process.growths
        if g.kind == "held" and g.holder and not g.holder.ceiling
    ]
    count, part = max(parts, key=lambda pair: pair[0], default=(0, None))
    part = part if count >= 2 * FEWEST_NEW else None
    series = (part or max(processes, key=lambda p: p.series.last.shared_resident)).series
    demand = OF_SIZE if part and not part.life else replace(FILLING, rise=OF_SIZE.rise)
    whole = Growth(series, "store", {}, total=Curve(*timeline.object_store()), demand=demand)
    yield _around(whole, part)


def _outside_object_store(reading: Reading) -> int:
    shared = reading.shared
    return shared.held - (shared.store.held if shared.store else 0)


def _with_id(processes: list[Measured], key: int | None) -> Measured:
    return next((p for p in processes if p.series.process.id == key), processes[0])


def _segments(timeline: Timeline, processes: list[Measured]) -> Iterator[Growth]:
    shared, total = timeline.readings[-1].shared, Curve(*timeline.exact(_outside_object_store))
    whole = Growth(_with_id(processes, shared.creator).series, "segments", {}, total=total)
    whole.demand = replace(OF_SIZE, steps=FILLING.steps)  # Shares are measured seldom.
    if whole.life and multiplies(timeline, whole.life) and shared.unmapped < shared.held / 2:
        keeper = max(processes, key=lambda process: process.series.last.shared_resident)
        whole = _around(replace(whole, series=keeper.series), keeper.lengthening())
    yield whole


def multiplies(timeline: Timeline, life: Life) -> bool:
    """Return whether shared memory grows by new segments, and not as their pages are written."""
    capacity = timeline.exact(lambda reading: reading.shared.capacity)
    return life.rate_of(*capacity) >= life.rate / 2


def _processes(timeline: Timeline, processes: list[Measured], rest: Curve) -> Iterator[Growth]:
    counts = np.array([len(reading.processes) for reading in timeline.readings], float)
    whole = Growth(processes[0].series, "processes", {}, count=Curve(timeline.times, counts))
    if life := whole.life:
        parents = [p.series.process.parent for p in processes if p.series.times[0] >= life.start]
        parent = _with_id(processes, max(parents, key=parents.count, default=None))
        pipes = (g for g in parent.growths if g.holder and g.holder.node.files and not g.life)
        whole = replace(whole, series=parent.series, total=rest)
        yield _around(whole, next(pipes, None))


def _copies(timeline: Timeline, processes: list[Measured]) -> Iterator[Growth]:
    workers = [process.series for process in processes if process.series.process.forked]
    worker = max(workers, key=lambda series: len(series.snapshots), default=None)
    if worker and (worker.snapshots or not worker.last.sites):
        demand = replace(OF_SIZE, steps=FILLING.steps)
        yield Growth(worker, "copies", {}, total=Curve(*timeline.lost_sharing()), demand=demand)


def _add_totals(timeline: Timeline, processes: list[Measured]) -> None:
    def rest_of_job() -> Curve:
        return less(timeline.times, timeline.held, (g for p in processes for g in p.growths))

    def add(growths: Iterable[Growth], in_job: bool = False) -> bool:
        """Add those that grew. `in_job` leaves out memory that only moved between processes."""
        found = [
            growth
            for growth in growths
            if (life := growth.life)
            if not in_job or life.rate_of(*rest_of_job()) >= life.rate / 2
        ]
        for growth in found:
            _with_id(processes, growth.series.process.id).add(growth)
        return bool(found)

    if timeline.readings[-1].shared.store:
        add(_store(timeline, processes))
    add(_segments(timeline, processes), in_job=True)
    # Each leaked worker also copies pages, which is not the cause.
    if not add(_processes(timeline, processes, rest_of_job())):
        add(_copies(timeline, processes), in_job=True)
        for process in (p for p in processes if p.comparison or not p.series.last.sites):
            add(_alone(timeline, _threads(process)))
            add(_alone(timeline, _descriptors(process)))
    for process in processes:
        series = process.series
        rest = less(series.times, series.own, (g for g in process.growths if not g.total))
        add([Growth(series, "size", {}, total=rest, demand=OF_SIZE)], in_job=True)


def measure(timeline: Timeline) -> list[Measured]:
    """Return all that is measured in each live process, the oldest first."""
    processes = []
    for series in timeline.processes:
        comparison = Comparison(series.snapshots) if len(series.snapshots) > 1 else None
        growths = grouped(split_growth(series, comparison), comparison)
        processes.append(Measured(series, comparison, growths))
    if processes and not timeline.recording.device:
        _add_totals(timeline, processes)
    elif processes:
        for process in processes:
            series = process.series
            rest = less(series.times, series.own, process.growths)
            process.add(Growth(series, "size", {}, total=rest, demand=OF_SIZE))
    return processes

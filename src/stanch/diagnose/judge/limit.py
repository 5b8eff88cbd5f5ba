"""Says what is known of a ceiling on a growth. To find none is not yet evidence that there is none.

For a holder, the evidence is that its code was read and nothing there could end the growth. For the
rest it is that the growth is large, keeps its pace, and outlived every release in the snapshots.
"""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from stanch.diagnose.catalogue import is_known_cache
from stanch.diagnose.fit.envelope import slope_between
from stanch.diagnose.fit.life import Life
from stanch.diagnose.fit.step_rate import slowing_of_work
from stanch.diagnose.judge import ceilings
from stanch.diagnose.judge.cells import came_cell_by_cell
from stanch.diagnose.judge.table import Limit
from stanch.diagnose.measure.growth import Growth
from stanch.diagnose.measure.holders import Holder
from stanch.diagnose.measure.natives import heaviest_stack
from stanch.diagnose.measure.timeline import Timeline
from stanch.diagnose.measure.totals import Measured, multiplies
from stanch.diagnose.thresholds import evidence
from stanch.diagnose.thresholds.evidence import UNEXPLAINED_FLOOR
from stanch.diagnose.thresholds.growth import (
    ERRORS,
    FLOOR,
    LEAST_FALL,
    OF_SIZE,
    RISE_THAT_ALWAYS_COUNTS,
    SNAPSHOTS_COMPARED,
    TELLING_SHARE,
    TOLERANCE,
    Demand,
)
from stanch.recording.events import NOT_STARTED_BY_STANCH, Doubt, short_place
from stanch.units import format_rate, format_size

NONE, NOTHING = Limit("none"), Limit("too slight")
_LARGEST_SMALL_OBJECT = 512
_UNEXAMINED = Limit(
    "open",
    "What this line allocates keeps growing. No holder has been found yet, and it may be a buffer "
    "or a cache that is still filling.",
)
_DOUBTS = {
    "removal": (
        "The test at {} removes items from it, but its limit could not be read.",
        "Check that this test can ever pass, or let the job run longer.",
    ),
    "receding": (
        "The test at {} limits it, but that limit keeps rising.",
        "Check that this limit has a top, or let the job run longer.",
    ),
    "earlier": (
        "It may be a buffer: the code at {} limited it in an earlier snapshot.",
        "Let the job run longer.",
    ),
    "reset": (
        "It may be a buffer: {} empties it, but has not run since it began to grow.",
        "Check that this line runs before memory runs out.",
    ),
    "keys": (
        "It may be a table that is filling: its keys are of a limited set.",
        "Let the job run longer, and see whether it levels off.",
    ),
    "source": (
        "It may be a load: the loop at {} fills it for later use, from a source of unknown length.",
        "Check that all of that source fits in memory.",
    ),
}


def _if_slowing(growth: Growth, life: Life) -> Limit | None:
    """Return a doubt if the growth has slowed by more than the job's work has."""
    if life.decay >= (1 - (LEAST_FALL if life.is_dying_away else TOLERANCE)) * slowing_of_work(
        growth.series.snapshots
    ):
        return None
    slowed = f"{format_rate(growth.rate)}, {life.decay:.0%} of its earlier rate"
    return Limit("open", f"Its growth has slowed to {slowed}. It may level off.")


def _doubts(holder: Holder) -> Iterator[Doubt]:
    """Yield the signs of a ceiling. A snapshot reads only the code that was running."""
    guards = holder.node.guards
    yield from (Doubt("receding", g.place) for g in guards if g.place and holder.recedes(g))
    for node in (state.node for state in holder.states[::-1] if not holder.has_growing_graph):
        yield from [Doubt("removal", node.unread_guard)] if node.unread_guard else []
        yield from filter(None, [node.doubt])
    earlier = (
        replace(holder, states=holder.states[:-1]).ceiling
        if holder.states[1:] and not guards
        else None
    )
    if earlier and earlier.place and not holder.has_growing_graph:
        yield Doubt("earlier", earlier.place)


def _of_holder(growth: Growth, life: Life, holder: Holder) -> Limit:
    node = holder.node
    if holder.is_of_views:
        return NONE  # A capacity that was meant for slices is no ceiling on what they keep alive.
    if holder.ceiling:
        return ceilings.of_holder(growth, holder, holder.ceiling)
    for doubt in _doubts(holder):
        why, advice = _DOUBTS[doubt.kind]
        where = doubt.place and short_place(doubt.place.file, doubt.place.line)
        return Limit("open", why.format(where), advice)
    # A table's bytes come in lumps, so its length must have slowed too, if that can be told.
    may_fill = (holder.is_keyed or not (node.keeps or holder.is_container)) and (
        holder.pace_kept < 1 - LEAST_FALL or not holder.states[2:]
    )
    if may_fill and (slowing := _if_slowing(growth, life)):
        return slowing
    if node.keeps or node.graph_nodes or growth.count:
        return NONE
    is_seen_enough = len(holder.states) == SNAPSHOTS_COMPARED
    least = evidence.LIBRARYS_RISE if is_seen_enough else evidence.UNHELD_RISE
    if growth.rate * life.seconds >= least:
        return NONE
    why = "It has gained little so far, and may be a library's cache that is still filling."
    return Limit("open", why)


def _is_fully_examined(process: Measured) -> bool:
    """Return whether the snapshots released all that grew, and can tell unowned from held."""
    if len(process.series.snapshots) < SNAPSHOTS_COMPARED or process.comparison is None:
        return False
    last = process.series.snapshots[-1]
    if last.released_all or last.to_release is None:
        return last.released_all
    # A release can hang. That matters only if it left out something that keeps growing.
    left_out = set(last.to_release) - {proof.key for proof in last.proofs}
    return not any(h.accumulates and h.node.key in left_out for h in process.comparison.holders)


def _rate_in_size(growth: Growth, life: Life, process: Measured) -> float:
    """Return how fast the process itself took memory meanwhile, or used up what it had free."""
    series = growth.series
    rate = life.rate_of(series.times, series.with_shared)
    rate += series.pace_of(lambda snapshot: -snapshot.heap.free if snapshot.heap else None, life)
    if series.process.earlier_seconds:  # Older memory is freed unseen, as a full cache turns over.
        rate -= sum(each.rate for each in process.growths if each.life and each.holder)
    # Free space in pymalloc's pools hides new objects from the size, but Python counts them.
    blocks = series.pace_of(lambda snapshot: snapshot.blocks or None, life) * _LARGEST_SMALL_OBJECT
    return growth.rate if growth.kind == "orphans" and blocks >= growth.rate else rate


def _creep(growth: Growth, rate: float) -> Limit:
    note = f"{growth.series.process.name} grows by {format_rate(rate)}, with no cause found."
    return Limit("too slight", note, floor=UNEXPLAINED_FLOOR)


def _of_unheld(growth: Growth, life: Life, process: Measured) -> Limit:
    series, seen = growth.series, _rate_in_size(growth, life, process)
    if seen < TELLING_SHARE * growth.rate:
        return NOTHING  # The samples missed frees.
    if model := ceilings.of_model(growth, life):
        return model
    rate, seconds = min(growth.rate, seen), series.seconds_at_work(life)
    if growth.kind == "orphans":
        rate, seconds = growth.rate, life.seconds
    if rate * seconds < OF_SIZE.rise and growth.kind != "orphans":
        if not series.life or series.life.has_stopped or rate < TOLERANCE * series.life.rate:
            return NOTHING
        if growth.kind == "unowned" and rate < UNEXPLAINED_FLOOR:
            return _creep(growth, rate)
    if slowing := _if_slowing(growth, life):
        return slowing
    least: float = evidence.UNHELD_RISE
    if growth.kind == "orphans" and seconds >= evidence.LONG_SECONDS:
        least = evidence.LIBRARYS_RISE
    elif rate < UNEXPLAINED_FLOOR:
        least = RISE_THAT_ALWAYS_COUNTS
    seen_after = life.start + TELLING_SHARE * min(life.seconds, evidence.LONG_SECONDS)
    is_examined = growth.kind != "unexamined" and _is_fully_examined(process)
    is_sure = is_examined and rate * seconds >= least and series.snapshots[-1].time > seen_after
    if not is_sure:
        return _UNEXAMINED
    frames = [frame.function for frame in heaviest_stack(growth)]
    if growth.kind == "unowned" and is_known_cache(series.snapshots[-1].versions, frames):
        why = "Native code allocates it. It may be a known cache that is still filling."
        return Limit("open", why, "Let the job run longer, and see whether it levels off.")
    return NONE


def _of_garbage(growth: Growth) -> Limit:
    snapshots = growth.series.snapshots
    if not snapshots[-1].collector_on or growth.values[-1] > evidence.GARBAGE_SIZE:
        return NONE
    # Two snapshots cannot rule out a compiler's burst.
    is_clear = growth.rate > evidence.GARBAGE_RATE and len(snapshots) >= SNAPSHOTS_COMPARED
    return NONE if is_clear else NOTHING


def _of_count(growth: Growth, life: Life, process: Measured) -> Limit:
    if growth.holder and growth.holder.ceiling:
        return _of_holder(growth, life, growth.holder)
    if growth.kind == "threads" and process.comparison:
        first, last = process.comparison.first.snapshot, process.comparison.last.snapshot
        before = {counter.id: counter.count for counter in first.counters if counter.kind == "pool"}
        added = sum(c.count - before[c.id] for c in last.counters if c.id in before)
        counts = np.interp([first.time, last.time], *growth.count or ([0], [0]))
        if added > np.ptp(counts) / 2:
            return NOTHING  # Pools are on their way to max_workers.
    return NOTHING if life.is_dying_away else NONE


def _where_it_lies(growth: Growth, life: Life) -> str:
    series = growth.series
    if (blind := series.process.blind) != NOT_STARTED_BY_STANCH:
        return f"It is seen from outside only: {blind}." if blind else "No sample explains it."
    if slope_between(series.times, series.of(lambda u: u.heap), life.start) > life.rate / 2:
        return "Most of it is in malloc's main heap: small and medium arrays, or native objects."
    return (
        "Most of it is private memory outside malloc's main heap: large arrays, small Python "
        "objects, or what other threads allocate."
    )


def _of_task_events(growth: Growth) -> Limit | None:
    """Return a note if the process is Ray's gcs_server, and its records can be all that it has."""
    series, tasks = growth.series, growth.series.process.task_events_limit or 0
    most = tasks * evidence.MOST_BYTES_A_TASK
    if np.ptp(series.own[series.times >= series.times[0] + OF_SIZE.seconds / 2]) >= most:
        return None
    return Limit(
        "too slight",
        f"gcs_server grows by {format_rate(growth.rate)}, which is usual: it keeps a record of "
        f"each task, up to {tasks:,} (task_events_max_num_task_in_gcs). Those should stay under "
        f"{format_size(most)}.",
    )


def _of_size(growth: Growth, life: Life, process: Measured) -> Limit:
    series, rate = growth.series, growth.rate
    if series.process.task_events_limit and (records := _of_task_events(growth)):
        return records
    others = [each for each in process.growths if each is not growth and not each.total]
    if rate < sum(each.rate for each in others if each.life and each.life.end > life.lately):
        return NOTHING  # This much is the error of their rates.
    if series.free_heap_pace(life) >= rate / 2:
        lasting = process.lengthening()
        is_filling = lasting and lasting.holder and lasting.holder.ceiling
        # Holes open between the blocks of a native cache only for as long as that fills.
        is_cache = any(each.kind == "unowned" and each.rate >= FLOOR for each in others)
        is_sure = life.gain >= evidence.FRAGMENTATION_RISE
        if is_sure and not (is_filling or is_cache or life.is_dying_away):
            return NONE
        if rate < 2 * UNEXPLAINED_FLOOR:
            note = f"In {series.process.name}, free space in malloc's heap grows by "
            return Limit("too slight", f"{note}{format_rate(rate)}.", floor=2 * UNEXPLAINED_FLOOR)
    if rate < UNEXPLAINED_FLOOR:
        return _creep(growth, rate)
    why = "The process keeps growing, and may be leaking or filling a buffer."
    advice = "Let the job run longer, and see whether it levels off."
    return Limit("open", f"{why} {_where_it_lies(growth, life)}", advice)


def _limit_of(growth: Growth, life: Life, process: Measured, timeline: Timeline) -> Limit:
    shared, holder = timeline.readings[-1].shared, growth.holder
    if intended := ceilings.as_intended(growth):
        return intended
    # The size can show a few samples to be under the floor, but it does not show all orphans.
    is_slight = growth.rate < FLOOR and life.gain < RISE_THAT_ALWAYS_COUNTS and not growth.count
    if is_slight and growth.kind != "orphans" and not _was_called(growth, life):
        return NOTHING
    if came_cell_by_cell(growth, life):
        name = growth.series.process.name
        return Limit("too slight", f"What {name} has gained came cell by cell, and is no leak.")
    match growth.kind:
        case "held" if holder:
            return _of_holder(growth, life, holder)
        case "compiled" if growth.tally and not growth.tally.is_steady:
            counter = growth.tally.counter
            traced = f"{counter.framework} has traced `{counter.name}` {counter.count} times"
            return Limit("open", f"{traced}, some of them lately. It may be warming up.")
        case "compiled" | "tied":
            return NONE
        case "garbage":
            return _of_garbage(growth)
        case "threads" | "descriptors" | "processes":
            return _of_count(growth, life, process)
        case "store" if shared.store and not holder:
            return ceilings.of_pages(shared.store)
        case "segments" if not multiplies(timeline, life):
            return ceilings.of_pages(shared)
        case "store" | "segments" | "copies":
            if holder and holder.ceiling:
                return ceilings.of_holder(growth, holder, holder.ceiling)
            is_over = life.is_dying_away
            return NOTHING if is_over and growth.kind != "store" else NONE
        case "size":
            return _of_size(growth, life, process)
    if timeline.recording.device:
        return _UNEXAMINED  # What is unowned there is mostly saved by a graph.
    return _of_unheld(growth, life, process)


def _was_called(growth: Growth, life: Life) -> bool:
    until = life.end + max(life.seconds / Demand.steps, life.cycle_seconds)
    names = [short_place(place.file, place.line) for place in growth.places]
    alarms = (alarm for alarm in growth.series.recording.alarms if alarm.kind == "leak")
    return any(
        life.start < a.time < until or any(re.search(rf"{re.escape(n)}\b", a.text) for n in names)
        for a in alarms
    )


def _was_sure(growth: Growth, life: Life) -> bool:
    """Return whether it was called a leak as it grew, or snapshots saw the job's code fill it."""
    holder = growth.holder
    if _was_called(growth, life):
        return True
    # Its code is read from the second snapshot on, and a load's only while that runs.
    if (
        holder is None
        or not holder.node.keeps
        or sum(state.time <= life.end for state in holder.states) < 2
    ):
        return False
    return holder.growth.total() >= max(evidence.LIBRARYS_RISE, ERRORS * growth.noise)


def limit_of(growth: Growth, life: Life, process: Measured, timeline: Timeline) -> Limit:
    limit = _limit_of(growth, life, process, timeline)
    if limit.ceiling == "known" and life.has_stopped and ceilings.is_reached(growth, limit):
        return Limit("open")
    # A pause keeps a verdict, but makes none: what stopped before it was sure was warming up.
    return NOTHING if limit is NONE and life.has_stopped and not _was_sure(growth, life) else limit

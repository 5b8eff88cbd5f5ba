"""Says what is known of a ceiling on a growth. To find none is not yet to know of none."""

import re

from stanch.diagnose.fit.life import Life
from stanch.diagnose.judge import ceilings
from stanch.diagnose.judge.cells import came_cell_by_cell
from stanch.diagnose.judge.held import of_holder
from stanch.diagnose.judge.table import NONE, NOTHING, Limit
from stanch.diagnose.judge.totals import of_count, of_size
from stanch.diagnose.judge.unheld import UNEXAMINED, of_garbage, of_unheld
from stanch.diagnose.measure.growth import Growth
from stanch.diagnose.measure.timeline import Timeline
from stanch.diagnose.measure.totals import Measured, multiplies
from stanch.diagnose.thresholds import evidence
from stanch.diagnose.thresholds.growth import (
    ERRORS,
    FLOOR,
    RISE_THAT_ALWAYS_COUNTS,
    Demand,
)
from stanch.recording.events import short_place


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
            return of_holder(growth, life, holder)
        case "compiled" if growth.tally and not growth.tally.is_steady:
            counter = growth.tally.counter
            traced = f"{counter.framework} has traced `{counter.name}` {counter.count} times"
            return Limit("open", f"{traced}, some of them lately. It may be warming up.")
        case "compiled" | "tied":
            return NONE
        case "garbage":
            return of_garbage(growth)
        case "threads" | "descriptors" | "processes":
            return of_count(growth, life, process)
        case "store" if shared.store and not holder:
            return ceilings.of_pages(shared.store)
        case "segments" if not multiplies(timeline, life):
            return ceilings.of_pages(shared)
        case "store" | "segments" | "copies":
            if holder and holder.ceiling:
                return ceilings.of_holder(growth, holder, holder.ceiling)
            return NOTHING if life.is_dying_away and growth.kind != "store" else NONE
        case "size":
            return of_size(growth, life, process)
    if timeline.recording.device:
        return UNEXAMINED  # What is unowned there is mostly saved by a graph.
    return of_unheld(growth, life, process)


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
    if not (holder and holder.node.keeps) or sum(s.time <= life.end for s in holder.states) < 2:
        return False
    return holder.growth.total() >= max(evidence.LIBRARYS_RISE, ERRORS * growth.noise)


def limit_of(growth: Growth, life: Life, process: Measured, timeline: Timeline) -> Limit:
    limit = _limit_of(growth, life, process, timeline)
    if limit.ceiling in ("none", "open") and (growth.kind == "size" or not growth.total):
        limit = ceilings.of_worker(growth, timeline) or limit
    if limit.ceiling == "known" and life.has_stopped and ceilings.is_reached(growth, limit):
        return Limit("open")
    # A pause keeps a verdict, but makes none: what stopped before it was sure was warming up.
    return NOTHING if limit is NONE and life.has_stopped and not _was_sure(growth, life) else limit

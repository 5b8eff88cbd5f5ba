"""Says what is known of a ceiling on a holder.

The evidence that it has none is that its code was read, and nothing there could end the growth.
"""

from collections.abc import Iterator
from dataclasses import replace

from stanch.diagnose.fit.life import Life
from stanch.diagnose.judge import ceilings
from stanch.diagnose.judge.course import if_slowing
from stanch.diagnose.judge.table import NONE, Limit
from stanch.diagnose.measure.growth import Growth
from stanch.diagnose.measure.holders import Holder
from stanch.diagnose.thresholds import evidence
from stanch.diagnose.thresholds.growth import (
    LEAST_FALL,
    SNAPSHOTS_COMPARED,
)
from stanch.recording.events import Doubt, short_place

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
    "outer": (
        "It may be part of a buffer: the test at {} removes items from what it lies in.",
        "Let the job run longer.",
    ),
    "full": (
        "It may be part of a buffer: it lies in a full one, whose items are replaced in turn.",
        "Let the job run longer, and see whether it levels off.",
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


def _doubts(holder: Holder) -> Iterator[Doubt]:
    """Yield the signs of a ceiling. A snapshot reads only the code that was running."""
    guards = holder.node.guards
    yield from (Doubt("receding", g.place) for g in guards if g.place and holder.recedes(g))
    if holder.has_growing_graph:
        return  # Nobody means to keep graphs, whatever may empty their container later.
    for node in (state.node for state in holder.states[::-1]):
        yield from [Doubt("removal", node.unread_guard)] if node.unread_guard else []
        yield from filter(None, [node.doubt])
    # A container that is trimmed by the size of its items limits those items too.
    for outer in (n for n in holder.tree.lineage(holder.node.key)[:-1] if n.length is not None):
        tests = [outer.unread_guard, *(g.place for g in outer.guards if g.rule == "code")]
        yield from (Doubt("outer", place) for place in tests if place)
        if outer.ceiling and outer.ceiling.level >= outer.ceiling.limit:
            yield Doubt("full")
    earlier = replace(holder, states=holder.states[:-1] or holder.states).ceiling
    if earlier and earlier.place and not guards:
        yield Doubt("earlier", earlier.place)


def of_holder(growth: Growth, life: Life, holder: Holder) -> Limit:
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
    # A pace that has doubled had a pause before it, and tells nothing.
    has_slowed = not (holder.states[2:] and 1 - LEAST_FALL <= holder.pace_kept < 2)
    may_fill = holder.is_keyed or not (node.keeps or holder.is_container)
    if may_fill and has_slowed and (slowing := if_slowing(growth, life)):
        return slowing
    if node.keeps or node.graph_nodes or growth.count:
        return NONE
    is_seen_enough = len(holder.states) == SNAPSHOTS_COMPARED
    least = evidence.LIBRARYS_RISE if is_seen_enough else evidence.UNHELD_RISE
    if growth.rate * life.seconds >= least:
        return NONE
    why = "It has gained little so far, and may be a library's cache that is still filling."
    return Limit("open", why)

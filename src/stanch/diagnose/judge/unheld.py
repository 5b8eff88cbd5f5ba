"""Says what is known of a ceiling on sampled memory that nothing in Python holds.

The evidence that it has none is that it is large, keeps its pace, and outlived every release.
"""

from stanch.diagnose.catalogue import is_known_cache
from stanch.diagnose.fit.life import Life
from stanch.diagnose.judge import ceilings
from stanch.diagnose.judge.course import if_slowing
from stanch.diagnose.judge.table import NONE, NOTHING, Limit
from stanch.diagnose.measure.growth import Growth
from stanch.diagnose.measure.natives import heaviest_stack
from stanch.diagnose.measure.snapshot_tree import SnapshotTree
from stanch.diagnose.measure.totals import Measured
from stanch.diagnose.thresholds import evidence
from stanch.diagnose.thresholds.evidence import UNEXPLAINED_FLOOR
from stanch.diagnose.thresholds.growth import (
    OF_SIZE,
    RISE_THAT_ALWAYS_COUNTS,
    SNAPSHOTS_COMPARED,
    TELLING_SHARE,
    TOLERANCE,
)
from stanch.units import format_rate

_LARGEST_SMALL_OBJECT = 512
UNEXAMINED = Limit(
    "open",
    "What this line allocates keeps growing. No holder has been found yet, and it may be a buffer "
    "or a cache that is still filling.",
)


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


def _is_always_unheld(growth: Growth, life: Life, process: Measured) -> bool:
    """Return whether each snapshot found it unheld. Some may catch a call that is using it."""

    def is_unheld_in(tree: SnapshotTree) -> bool:
        orphans = (
            node
            for root in tree.children.get(None, [])
            if root.orphan
            for node in tree.below(root.key)
        )
        found = sum((tree.own[node.key] for node in orphans), tree.unowned)
        grown = growth.value_at(tree.time) - growth.value_at(life.start) - growth.noise
        return sum(found[site] for site in growth.shares) >= TELLING_SHARE * grown

    return all(map(is_unheld_in, process.comparison.trees if process.comparison else []))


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


def creep(growth: Growth, rate: float) -> Limit:
    note = f"{growth.series.process.name} grows by {format_rate(rate)}, with no cause found."
    return Limit("too slight", note, floor=UNEXPLAINED_FLOOR)


def of_unheld(growth: Growth, life: Life, process: Measured) -> Limit:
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
            return creep(growth, rate)
    if slowing := if_slowing(growth, life):
        return slowing
    least: float = evidence.UNHELD_RISE
    if growth.kind == "orphans" and seconds >= evidence.LONG_SECONDS:
        least = evidence.LIBRARYS_RISE
    elif rate < UNEXPLAINED_FLOOR:
        least = RISE_THAT_ALWAYS_COUNTS
    seen_after = life.start + TELLING_SHARE * min(life.seconds, evidence.LONG_SECONDS)
    is_examined = growth.kind != "unexamined" and _is_fully_examined(process)
    is_sure = is_examined and rate * seconds >= least and series.snapshots[-1].time > seen_after
    if not (is_sure and _is_always_unheld(growth, life, process)):
        return UNEXAMINED
    frames = [frame.function for frame in heaviest_stack(growth)]
    if growth.kind == "unowned" and is_known_cache(series.snapshots[-1].versions, frames):
        why = "Native code allocates it. It may be a known cache that is still filling."
        return Limit("open", why, "Let the job run longer, and see whether it levels off.")
    return NONE


def of_garbage(growth: Growth) -> Limit:
    snapshots = growth.series.snapshots
    if not snapshots[-1].collector_on or growth.values[-1] > evidence.GARBAGE_SIZE:
        return NONE
    # Two snapshots cannot rule out a compiler's burst.
    is_clear = growth.rate > evidence.GARBAGE_RATE and len(snapshots) >= SNAPSHOTS_COMPARED
    return NONE if is_clear else NOTHING

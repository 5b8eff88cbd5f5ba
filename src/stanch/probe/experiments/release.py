"""Proves a holder by releasing it in the copy, and seeing which samples are freed.

This also finds the native memory behind a holder, which no walk can reach.
"""

from __future__ import annotations

from collections import deque
from functools import partial
from typing import Any, Iterator, NamedTuple

from .. import collector
from ..heap import containers
from ..heap.walk import ROOT, HeapWalk
from ..holders.labels import frame_of
from ..holders.tree import TreeNode
from ..inspectors import inspector_for
from ..origin import namespace_of
from ..samples import Sample, Samples
from ..timeout import attempt
from .portion import extrapolate_unowned, release_newest

_MOST_RELEASED = 24
_MOST_EXTRA_COLLECTIONS = 4
_WORTH_A_COLLECTION = 1 << 20
_CLEARABLE: tuple[Any, ...] = (list, deque, set, dict)


class Target(NamedTuple):
    key: int
    expected: int
    objects: list[tuple[Any, Any]]  # Each comes with the object that refers to it.


def choose(suspects: list[TreeNode], walk: HeapWalk) -> list[Target]:
    def with_owner(index: int) -> tuple[Any, Any]:
        parent = walk.parent(index)
        return walk.item(index), None if parent == ROOT else walk.item(parent)

    # An orphan has no reference to let go of, and a real holder's release may free it.
    grown = [node for node in suspects if not node.is_orphan][:_MOST_RELEASED]
    # Capped containers go first, so that what they share is freed by the uncapped one.
    grown.sort(key=lambda node: node.ceiling is None)
    return [Target(n.key, n.total, [with_owner(i) for i in n.objects]) for n in grown]


def _empty(item: Any) -> bool:
    kind = type(item)
    if containers.is_function_cache(kind):
        item.cache_clear()
    elif containers.is_queue(kind):
        stores = [v for v in namespace_of(item).values() if type(v) in (list, deque)]
        while not stores and item.qsize():
            item.get_nowait()
        for store in stores:
            store.clear()
    elif issubclass(kind, _CLEARABLE):
        native = next(b for b in kind.__mro__ if type(vars(b).get("clear")) is _NATIVE)
        vars(native)["clear"](item)
    else:
        return inspector_for(kind).release(item)
    return True


_NATIVE = type(list.clear)


def _unlink(owner: Any, items: list[Any], blank_items: Any) -> None:
    is_plain = type(owner) is list or type(owner) is dict
    blank_items(owner if is_plain else namespace_of(owner), items, None)
    for name in getattr(type(owner), "__slots__", ()):
        if id(getattr(owner, name, None)) in map(id, items):
            setattr(owner, name, None)


def _let_go(objects: list[tuple[Any, Any]], blank_items: Any) -> bool:
    """Empty or unlink each object. An owner may have millions of items, so it is searched once."""
    linked: dict[int, tuple[Any, list[Any]]] = {}
    while objects:
        item, owner = objects.pop()
        if not _empty(item) and owner is not None and frame_of(owner) is None:
            linked.setdefault(id(owner), (owner, []))[1].append(item)
    for owner, items in linked.values():
        _unlink(owner, items, blank_items)
    return True


def _bytes_of(freed: list[Sample]) -> int:
    return sum(sample.weight + sample.untouched for sample in freed)


def _proof(key: int, freed: list[Sample], share: float, samples: Samples) -> dict[str, Any]:
    behind = freed + extrapolate_unowned(freed, share, samples) if share < 1 else freed
    orphans = {sample.orphan_node for sample in behind if sample.orphan_node is not None}
    return {
        "orphans": {
            node: Samples.by_stack(sample for sample in behind if sample.orphan_node == node)
            for node in orphans
        },
        "key": key,
        "share": share,
        "freed": Samples.by_stack(freed),
        "sites": Samples.by_stack(sample for sample in behind if not sample.claimed),
    }


def _release_part(target: Target, budget: int, samples: Samples) -> tuple[float, list[Sample]]:
    """Release some of the target's items, and return their share and the samples that were freed.

    The share is 1 if the rest must go too, as when part of a large holder frees too little.
    """
    items = [item for item, _ in target.objects]
    share = attempt(partial(release_newest, items, target.expected, budget), seconds=5) or 1
    freed, enough = samples.take_freed(), share * target.expected / 2
    if share < 1 and _bytes_of(freed) < enough:
        attempt(collector.collect, seconds=10)
        freed += samples.take_freed()
    return 1 if _bytes_of(freed) < enough and target.expected > budget else share, freed


def prove_each(
    targets: list[Target], samples: Samples, blank_items: Any, budget: int
) -> Iterator[dict[str, Any]]:
    """Yield a proof for each target.

    What two holders share is freed with the second, and may be in cycles that need a collection.
    """
    owed, extra_collections = 0, _MOST_EXTRA_COLLECTIONS
    for target in targets:
        samples.take_freed()
        share, freed = _release_part(target, budget, samples)
        if share == 1:
            if not attempt(partial(_let_go, target.objects, blank_items), seconds=5):
                continue
            freed += samples.take_freed()
            missing = target.expected - _bytes_of(freed)
            is_short = missing > max(_WORTH_A_COLLECTION, 0.3 * target.expected)
            is_owed = owed + missing > _WORTH_A_COLLECTION / 8 and extra_collections > 0
            if is_short or is_owed:
                extra_collections -= not is_short
                attempt(collector.collect, seconds=10)
                freed += samples.take_freed()
            owed = max(0, owed + target.expected - _bytes_of(freed))
        yield _proof(target.key, freed, share, samples)

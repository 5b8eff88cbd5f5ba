"""Collects the figures that libraries keep themselves, such as the traces of a function."""

from __future__ import annotations

import sys
from functools import partial
from typing import Any, List, Tuple

from ..heap.walk import HeapWalk
from ..inspectors.interface import Count
from ..records import as_json
from ..timeout import attempt
from .tree import HolderTree

Counts = List[Tuple[int, Count]]  # Each count comes with its object's index in the walk.


def read_counts(walk: HeapWalk) -> Counts:
    counts = []
    for instances in walk.noted.values():
        inspector = walk.kind_of(walk.item(instances[0])).inspector
        for index in instances if inspector.is_counted else ():
            count = attempt(partial(inspector.count, walk.item(index)), seconds=2)
            if count is not None:
                counts.append((index, count))
    return counts


def place_in_tree(counts: Counts, walk: HeapWalk, tree: HolderTree) -> list[dict[str, Any]]:
    """Keep each counted object's path in the tree, and return the reply's counters."""
    return [
        {
            "kind": count.kind,
            "framework": count.framework,
            "name": count.name,
            "id": id(walk.item(index)),
            "key": tree.want(index).key,
            "count": count.value,
            "arguments": list(count.arguments),
            "by_shape": count.by_shape,
            "place": as_json(count.place),
        }
        for index, count in counts
        if count.kind != "steps"  # limits/step_counters.py reports those with the job's own.
    ]


def versions_of(packages: list[str]) -> dict[str, str]:
    found = {
        name: attempt(partial(getattr, sys.modules[name], "__version__", None), seconds=1)
        for name in packages
        if name in sys.modules
    }
    found["python"] = sys.version.split()[0]
    return {name: str(v)[:40] if isinstance(v, str) else "unknown" for name, v in found.items()}

"""Weighs a container's items directly, for when few of them are sampled."""

from __future__ import annotations

import gc
import sys
from itertools import islice
from typing import Any, Callable

from ..heap.weighing import MAY_BE_UNWRITTEN

_ITEMS_WEIGHED = 12
_MOST_OBJECTS = 400


def _rounded_size(item: object) -> int:
    try:
        return -(-sys.getsizeof(item) // 16) * 16
    except Exception:  # The job's own `__sizeof__` may raise anything.
        return 0


def _owned_alone(items: list[Any]) -> list[Any]:
    """Return the items that have one owner besides this list, by comparison with a control."""
    owner = [object()]
    items.append(owner[0])
    counts = [sys.getrefcount(item) for item in items]
    return [item for item, count in zip(items[:-1], counts) if count <= counts[-1]]


def bytes_an_item(container: Any, native_bytes: Callable[[Any], int]) -> int:
    """Return a lower bound on an item's bytes: its slot, and what only the container keeps."""
    length = len(container)
    if isinstance(container, list):
        waiting = container[:: max(1, length // _ITEMS_WEIGHED)]
    else:
        waiting = list(islice(container, _ITEMS_WEIGHED))
    count = len(waiting)
    if isinstance(container, dict):
        waiting += islice(container.values(), _ITEMS_WEIGHED)
    total = objects = 0
    while waiting and objects < _MOST_OBJECTS:
        owned = _owned_alone(waiting)
        objects += len(owned)
        sizes = (_rounded_size(item) + native_bytes(item) for item in owned)
        total += sum(size for size in sizes if size < MAY_BE_UNWRITTEN)
        waiting = gc.get_referents(*owned)
    return total // count + sys.getsizeof(container) // length

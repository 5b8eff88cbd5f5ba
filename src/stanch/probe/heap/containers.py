"""Reads how long a container is and what capacity it enforces itself."""

from __future__ import annotations

import operator
import sys
from collections import deque
from typing import Any, Callable, Sequence

from ..origin import ancestry, descends_from, name_of, namespace_of

Measure = Callable[[Any], int]
_BUILTIN: tuple[Any, ...] = (list, dict, deque, set, frozenset, tuple)
_QUEUE_STORES = ("queue", "_queue")


def is_function_cache(kind: type) -> bool:
    return name_of(kind) == "_lru_cache_wrapper"


def is_queue(kind: type) -> bool:
    return (
        descends_from(kind, "queue", "Queue")
        or descends_from(kind, "_queue", "SimpleQueue")
        or descends_from(kind, "asyncio", "Queue")
        or descends_from(kind, "multiprocessing", "Queue")
    )


def _queue_length(queue: Any) -> int:
    names = namespace_of(queue)
    for store in (*_QUEUE_STORES, "_buffer"):
        if store in names:
            return len(names[store])
    return int(queue.qsize())


def measure_for(kind: type) -> Measure | None:
    """Return the length function of a kind of container, passing over a subclass's `__len__`."""
    bases = [id(base) for base in ancestry(kind)]
    for builtin in _BUILTIN:
        if id(builtin) in bases:
            return builtin.__len__  # type: ignore[no-any-return]
    if is_function_cache(kind):
        return lambda cache: int(cache.cache_info().currsize)
    return _queue_length if is_queue(kind) else None


def may_have_capacity(kind: type) -> bool:
    return issubclass(kind, deque) or is_function_cache(kind) or is_queue(kind)


def filled_slots(slots: Sequence[int]) -> int | None:
    """Return how many slots of a list like `[None] * size` are filled. Each slot is an address."""
    for filler in (id(None), id(0)):
        if operator.countOf(slots[:: max(1, len(slots) // 64)], filler) > 1:
            return len(slots) - operator.countOf(slots, filler)
    return None


def capacity_of(container: Any) -> tuple[int, str] | None:
    """Return the capacity and the name of its setting."""
    kind = type(container)
    if issubclass(kind, deque):
        size, name = vars(deque)["maxlen"].__get__(container), "maxlen"
    elif is_function_cache(kind):
        size, name = container.cache_info().maxsize, "maxsize"
    else:
        names = namespace_of(container)
        size, name = names.get("maxsize", names.get("_maxsize")), "maxsize"
        # multiprocessing spells "no limit" as the largest semaphore value.
        if size == 2**31 - 1:
            return None
    if isinstance(size, (int, float)) and 0 < size < sys.maxsize:
        return int(size), name
    return None

"""Tells a table over a limited set of keys, which fills, from one whose keys are always new.

Only a count leaves the job, and never a key.
"""

from __future__ import annotations

import gc
from itertools import islice
from typing import Any, Sequence

from ..heap import containers
from ..origin import namespace_of

_KEYS_READ, _FEWEST_KEYS = 1000, 40
_MOST_NEW = 0.1  # In a limited set, few of the later keys have a part that no earlier one had.
_SPARSEST = 1000  # A set that is larger than this many times the table would never fill.


def keys_of(table: Any) -> list[Any]:
    """Return a table's oldest keys. Reading them all would write to every page that has one."""
    if containers.is_function_cache(type(table)):
        table = max((p for p in gc.get_referents(table) if type(p) is dict), key=len, default={})
    return list(islice(dict.keys(table), _KEYS_READ)) if isinstance(table, dict) else []


def _is_whole_number(value: Any) -> bool:
    return type(value) is int or type(value).__name__ in ("int32", "int64", "uint8", "int8")


def size_of_data_set(keys: list[Any], owner: Any) -> int | None:
    """Return the length of an object, if the keys are its indexes or the names that it lists."""
    if not keys or containers.measure_for(type(owner)) or not hasattr(type(owner), "__len__"):
        return None
    size = len(owner)
    if all(map(_is_whole_number, keys)):
        return size if 0 <= min(keys) <= max(keys) < size else None
    for names in namespace_of(owner).values():
        if type(names) is list and len(names) == size and type(names[0]) is type(keys[0]):
            return size if keys[0] in names and keys[-1] in names else None
    return None


def _parts(key: Any) -> Sequence[Any]:
    if type(key) in (str, bytes):
        return list(key)
    if isinstance(key, (tuple, list)):
        return [p for item in key for p in (_parts(item) if isinstance(item, tuple) else [item])]
    return [key]


def _count_of_values(values: Sequence[Any]) -> float:
    """Return how many values one part of the keys can have, or infinity if new ones keep coming."""
    half = len(values) // 2
    if all(map(_is_whole_number, values)):
        # An index counts from zero. Addresses and ids lie close together too, but far from it.
        low, high = int(min(0, *values[:half])), int(max(0, *values[:half]))
        count, new = high - low + 1, sum(not low <= value <= high for value in values[half:])
    else:
        names = [v if type(v) in (str, bytes, float, bool) else id(v) for v in values]
        seen = set(names[:half])
        count, new = len(seen), sum(name not in seen for name in names[half:])
    return count if new <= _MOST_NEW * half else float("inf")


def are_of_a_limited_set(keys: list[Any], length: int) -> bool:
    parts = [_parts(key) for key in keys]
    if len(keys) < _FEWEST_KEYS or len(set(map(len, parts))) != 1:
        return False
    size = 1.0
    for values in zip(*parts):
        size *= _count_of_values(values)
    return length < size <= _SPARSEST * length

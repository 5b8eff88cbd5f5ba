"""Reads how far an iterator has come, without advancing it."""

from __future__ import annotations

import gc
from types import GeneratorType
from typing import Any, NamedTuple

from ..failures import Counted
from ..origin import ancestry, class_namespace, descends_from, module_of, name_of
from .value_stacks import ValueStacks

_WRAPPERS = (enumerate, zip, map, filter)


class Position(NamedTuple):
    left: int  # passes after the present one
    total: int | None  # From Python 3.12 on, the iterator of a range forgets where it began.


def is_iterator(item: object) -> bool:
    return any("__next__" in class_namespace(base) for base in ancestry(type(item)))


def share_done(positions: list[Position | None]) -> float:
    """Return the share done of nested loops, given outermost first. An unread one is half done."""
    if not positions:
        return 0
    if positions[0] is None or not positions[0].total:
        return 0.5
    left, total = positions[0].left, positions[0].total
    return (total - left - 1 + share_done(positions[1:])) / total


def _of_generator(generator: Any, stacks: ValueStacks) -> Position | None:
    """Read a tqdm bar or a generator expression. Any other generator may repeat its items."""
    names = generator.gi_frame.f_locals
    bar = names.get("self")
    is_bar = descends_from(type(bar), "tqdm", "tqdm")
    if is_bar and bar.total and "n" in names:
        return Position(bar.total - names["n"] - 1, bar.total)
    if is_bar or generator.gi_code.co_name == "<genexpr>":
        return position_of(next(filter(is_iterator, stacks.of(generator.gi_frame))), stacks)
    return None


def _of_builtin(iterator: Any) -> Position:
    left = iterator.__length_hint__()
    if name_of(type(iterator)) == "range_iterator":
        _, (whole,), index = iterator.__reduce__()
        return Position(left, len(whole) if index else None)
    return Position(left, len(gc.get_referents(iterator)[0]))


def _position_of(iterator: Any, stacks: ValueStacks) -> Position | None:
    kind = type(iterator)
    if kind is GeneratorType:
        return _of_generator(iterator, stacks)
    if kind in _WRAPPERS:
        inner = filter(is_iterator, iterator.__reduce__()[1])
        known = filter(None, (position_of(each, stacks) for each in inner))
        return min(known, key=lambda position: position.left, default=None)
    if descends_from(kind, "torch", "_BaseDataLoaderIter"):
        total = len(iterator)
        with Counted():  # The count is private to PyTorch, so an upgrade may move it.
            return Position(total - iterator._num_yielded, total)
    return _of_builtin(iterator) if module_of(kind) == "builtins" else None


def position_of(iterator: object, stacks: ValueStacks) -> Position | None:
    try:
        return _position_of(iterator, stacks)
    except Exception:  # The job's own `__len__` may raise anything, or the iterator may have ended.
        return None

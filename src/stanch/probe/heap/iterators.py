"""Reads how far an iterator has come, without advancing it."""

from __future__ import annotations

import dis
import gc
import io
from collections import deque
from types import FrameType, FunctionType, GeneratorType, ModuleType
from typing import Any, Iterable, NamedTuple

from ..failures import Counted
from ..origin import ancestry, class_namespace, descends_from, module_of, name_of
from .value_stacks import ValueStacks

_WRAPPERS = (enumerate, zip, map, filter)
_LAYERS_OF_A_FILE, _MOST_PARTS = 7, 40

# The copy has none of the job's descriptors, so the doctor sends each one's position and length.
open_files: dict[int, tuple[int, int]] = {}


class Position(NamedTuple):
    left: int  # passes after the present one
    total: int | None  # From Python 3.12 on, the iterator of a range forgets where it began.
    is_in_bytes: bool = False


ENDLESS = Position(-1, None)  # This iterator goes on for as long as its job does.


def position_in_file(readers: Iterable[Any]) -> Position | None:
    """Return the position in the one file that these objects read, through any wrappers."""
    layer, found = list(readers), set()
    for _ in range(_LAYERS_OF_A_FILE if open_files else 0):
        found |= {item.fileno() for item in layer if type(item) is io.FileIO and not item.closed}
        parts = (gc.get_referents(item) for item in layer[:_MOST_PARTS] if _may_wrap(item))
        layer = [part for each in parts for part in each if _may_wrap(part)]
    positions = [open_files[number] for number in found if number in open_files]
    if len(positions) != 1:
        return None
    [(at, size)] = positions
    return Position(size - at, size, True)


def _may_wrap(item: Any) -> bool:
    """Return whether an object may be a file, or a thin layer around one."""
    kind = type(item)
    if issubclass(kind, (type, ModuleType, FunctionType, FrameType)) or not gc.is_tracked(item):
        return False
    if kind is dict:
        return len(item) <= _MOST_PARTS
    return not issubclass(kind, (dict, list, tuple, set, frozenset, deque))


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


def _is_in_a_while(frame: FrameType) -> bool:
    """Return whether the outermost loop that a frame is in has no iterator, and may never end."""
    steps = [step for step in dis.get_instructions(frame.f_code) if step.opname != "EXTENDED_ARG"]
    jumps = (step for step in steps if step.opcode in dis.hasjabs + dis.hasjrel)
    starts = [step.argval for step in jumps if step.argval <= frame.f_lasti < step.offset]
    first = next((step for step in steps if starts and step.offset >= min(starts)), None)
    return first is not None and first.opname not in ("FOR_ITER", "SEND")


def _of_generator(generator: Any, stacks: ValueStacks) -> Position | None:
    """Read a tqdm bar, or else the generator's outermost loop."""
    frame = generator.gi_frame
    names = frame.f_locals
    bar = names.get("self")
    if descends_from(type(bar), "tqdm", "tqdm") and bar.total and "n" in names:
        return Position(bar.total - names["n"] - 1, bar.total)
    if _is_in_a_while(frame):
        return position_in_file(v for v in names.values() if isinstance(v, io.IOBase)) or ENDLESS
    return position_of(next(filter(is_iterator, stacks.of(frame))), stacks)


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
        positions = [position_of(each, stacks) for each in inner]
        ending = (each for each in positions if each and each is not ENDLESS)
        otherwise = ENDLESS if ENDLESS in positions else None
        return min(ending, key=lambda position: position.left, default=otherwise)
    if module_of(kind) == "itertools" and name_of(kind) in ("count", "cycle", "repeat"):
        return ENDLESS
    if descends_from(kind, "torch", "_BaseDataLoaderIter"):
        total = len(iterator)
        with Counted():  # The count is private to PyTorch, so an upgrade may move it.
            return Position(total - iterator._num_yielded, total)
    return _of_builtin(iterator) if module_of(kind) == "builtins" else position_in_file([iterator])


def position_of(iterator: object, stacks: ValueStacks) -> Position | None:
    try:
        return _position_of(iterator, stacks)
    except Exception:  # The job's own `__len__` may raise anything, or the iterator may have ended.
        return None

"""Finds the loops that frames are in, and the containers that comprehensions are filling.

Such a container has no name until it is done, and would seem to be held by native code.
"""

from __future__ import annotations

from itertools import chain, takewhile
from types import FrameType
from typing import Any, Iterator, NamedTuple

from ..origin import name_of
from .iterators import Position, is_iterator, position_of
from .value_stacks import ValueStacks

_MOST_FRAMES = 400
_ITEMS_COMPARED = 32
_COMPREHENSIONS = ("<listcomp>", "<dictcomp>", "<setcomp>")  # They have frames before 3.12.


class Result(NamedTuple):
    frame: FrameType  # This is the frame of the function that the comprehension is written in.
    loops: list[Position | None]  # outermost first


def _written_in(frame: FrameType) -> FrameType:
    while frame.f_code.co_name in _COMPREHENSIONS and frame.f_back:
        frame = frame.f_back
    return frame


def _passes(position: Position | None) -> int:
    return position.total - position.left if position and position.total else 0


def _has_like_items(items: list[Any]) -> bool:
    """Return whether the last items have one type, unlike Python's list of a script's tokens."""
    return len({id(type(item)) for item in items[-_ITEMS_COMPARED:]}) == 1


class Unfinished:
    def __init__(self, given: dict[str, Any]) -> None:
        self.results: dict[int, Result] = {}  # by the container's id
        self.outermost_loops: dict[FrameType, Position | None] = {}
        self._given = given
        # These are calls such as `list(map(...))`, whose list is on no stack of values.
        self._calls: list[Result] = []

    def find(self, frames: list[FrameType], unnamed: list[Any]) -> dict[str, Any]:
        """Return the containers by name. `unnamed` has the outermost unreached objects."""
        found: dict[str, Any] = {}
        stacks = ValueStacks(self._given)
        on_stacks = (self._in_frame(frame, stacks) for frame in frames[:_MOST_FRAMES])
        for container, result in chain(*on_stacks, self._filled_by_calls(unnamed, stacks)):
            if self._given["walk_is_new"](container) and id(container) not in self.results:
                self.results[id(container)] = result
                found[_name(container, result, found)] = container
        return found

    def _in_frame(self, frame: FrameType, stacks: ValueStacks) -> Iterator[tuple[Any, Result]]:
        values = stacks.of(frame)
        iterators = list(filter(is_iterator, values))
        if iterators:
            self.outermost_loops[frame] = position_of(iterators[0], stacks)
        for slot, value in enumerate(values, 1):
            above = list(takewhile(is_iterator, values[slot:]))
            if above and any(type(value) is kind for kind in (list, dict, set)):
                yield value, Result(_written_in(frame), [position_of(it, stacks) for it in above])
            elif above and stacks.makes_a_list(value):
                self._calls.append(Result(_written_in(frame), [position_of(above[0], stacks)]))

    def _filled_by_calls(
        self, unnamed: list[Any], stacks: ValueStacks
    ) -> Iterator[tuple[Any, Result]]:
        """Give each call the longest list that has at most one item for each pass made."""
        for call in sorted(self._calls, key=lambda call: _passes(call.loops[0])):
            lists = (item for item in unnamed if type(item) is list)
            taken = {*self.results, *stacks.looped_over}
            free = (item for item in lists if id(item) not in taken)
            short = [item for item in free if 0 < len(item) <= _passes(call.loops[0])]
            if short:
                yield max(short, key=lambda item: (_has_like_items(item), len(item))), call


def _name(container: object, result: Result, taken: dict[str, Any]) -> str:
    function = result.frame.f_code.co_name
    builder = "the script" if function.startswith("<") else f"{function}()"
    name = f"{name_of(type(container))} that {builder} is building"
    while f"the {name}" in taken:
        name = f"next {name}"
    return f"the {name}"

"""Reads what a frame has on its stack of values, which neither a name nor the collector shows.

The stack's height is not stored while a frame runs, so a slot may point to a dead object.
"""

from __future__ import annotations

import sys
from types import FrameType
from typing import Any

_FRAME_POINTER = 24  # This is the pointer's offset in a frame object, from Python 3.11 on.
_WORDS_BEFORE_LOCALS = 9 if sys.version_info < (3, 14) else 10
# From Python 3.15 on, a loop keeps its list and a tagged index, and no iterator.
_TAG, _TAG_OF_AN_INDEX = 3, 3
# These are the offset of `tp_flags` in a class, and the flag that a subclass of `type` has there.
_FLAGS, _IS_META = 168, 1 << 31
_MOST_REFERENCES = 1 << 20
_CONSUMERS = {id(function): function for function in (list, sorted)}


def _readable_edges() -> list[int]:
    """Return the edges of writable mappings. An address in one has an odd number at or below it."""
    with open("/proc/self/maps", "rb") as maps:
        spans = [line.split()[:2] for line in maps]
    return [int(e, 16) for span, mode in spans if mode[:2] == b"rw" for e in span.split(b"-")]


def edges_up_to(edges: list[int], address: int) -> int:
    """Return how many of the sorted edges lie at or below the address.

    `bisect` would load a library, and a thread that the copy lacks may hold the linker's lock.
    """
    low, high = 0, len(edges)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if edges[middle] <= address else (low, middle)
    return low


class ValueStacks:
    def __init__(self, given: dict[str, Any]) -> None:
        self._words, self._object_at = given["memory"].cast("Q"), given["object_at"]
        self._edges = _readable_edges()
        self.looped_over: set[int] = set()  # These are ids of lists that only a stack may hold.

    def _word(self, address: int) -> int:
        is_readable = address % 8 == 0 and edges_up_to(self._edges, address) % 2
        return int(self._words[address // 8 - 1]) if is_readable else 0

    def _slots(self, frame: FrameType) -> list[int]:
        code = frame.f_code
        if sys.version_info < (3, 11):
            start = id(frame) + frame.__sizeof__() - 8 * code.co_stacksize
        else:
            names = len({*code.co_varnames, *code.co_cellvars}) + len(code.co_freevars)
            start = self._word(id(frame) + _FRAME_POINTER) + 8 * (_WORDS_BEFORE_LOCALS + names)
        return [self._word(start + 8 * slot) for slot in range(code.co_stacksize)]

    def _is_alive(self, address: int) -> bool:
        """Return whether an object lives here. A freed one has 0 or a pointer as its refcount."""
        metaclass = self._word(self._word(address + 8) + 8)
        has_class = (
            self._word(metaclass + 8) == id(type) and self._word(metaclass + _FLAGS) & _IS_META
        )
        return bool(has_class) and 0 < self._word(address) < _MOST_REFERENCES

    def of(self, frame: FrameType) -> list[Any]:
        """Return the frame's stack of values from the bottom up, without constants such as None."""
        values: list[Any] = []
        for word in self._slots(frame):
            address = word & ~_TAG
            if word & _TAG == _TAG_OF_AN_INDEX:
                if values and type(values[-1]) in (list, tuple):
                    self.looped_over.add(id(values[-1]))
                    values[-1] = iter(values[-1])
                    values[-1].__setstate__(word >> 2)
            elif address in _CONSUMERS:
                values.append(_CONSUMERS[address])
            elif self._is_alive(address):
                values.append(self._object_at(address))
        return values

    @staticmethod
    def makes_a_list(function: object) -> bool:
        return id(function) in _CONSUMERS

"""Gives each node the key that it had in the last snapshot, though its path may have changed.

The locals of a hook name a trainer's objects only in a snapshot that catches it running. So an
object that has passed from one function's names to another's is known by its address.
"""

from __future__ import annotations

from typing import Optional, Sequence, Tuple

Step = Tuple[Optional[int], str, str]  # the parent's key, a label and a type
# A node is given as its key, its step, and the address of its only object or else 0.
EarlierNode = Tuple[int, Step, int]


def _function_in(root_label: str) -> str:
    return root_label.rpartition("() local ")[0]


class Keys:
    def __init__(self, earlier: Sequence[EarlierNode]) -> None:
        """In `earlier`, parents come before their children."""
        self._by_step = {step: key for key, step, _ in earlier}
        self._by_object = {(address, step[2]): key for key, step, address in earlier if address}
        self._functions: dict[int, str] = {}
        for key, (parent, label, _), _ in earlier:
            self._functions[key] = (
                _function_in(label) if parent is None else self._functions[parent]
            )
        self._given: set[int] = set()
        self._in_place: set[int] = set()

    def give(self, step: Step, address: int = 0, root_label: str = "") -> int:
        """Return a key for the node at this step. No key is given twice."""
        key = self._by_step.get(step) or self._moved(step, address, root_label)
        key = key or hash((step[0] or 0, *step[1:]))
        while key in self._given:
            key = hash((key, 1))
        self._given.add(key)
        return key

    def take_back(self) -> None:
        """Start to give keys afresh.

        The keys given so far belong to paths that still exist, so no moved object gets one.
        """
        self._in_place, self._given = self._given, set()

    def _moved(self, step: Step, address: int, root_label: str) -> int | None:
        key = self._by_object.get((address, step[2]))
        if key is None or key in self._in_place or key in self._given:
            return None
        return key if self._functions[key] != _function_in(root_label) else None

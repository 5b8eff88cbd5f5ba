"""Finds a limit that cannot be read, by filling the container in the copy until its code trims it.

This runs last, since it leaves the job's objects in a state that the job never had.
"""

from __future__ import annotations

from collections import deque
from itertools import islice
from typing import Any, Callable

from ..records import Ceiling, Place
from .portion import memory_taken

_STORES_A_CHECK = 256


class Overfill:
    """A container, and the function of the job's that may trim it."""

    def __init__(
        self, container: Any, function: Any, arguments: dict[str, Any], place: Place
    ) -> None:
        """An argument that is missing is taken to be the item that the function stores."""
        self._container, self._place, self._level = container, place, len(container)
        # The newest item may be unfinished, like an episode that is under way.
        self._key = next(islice(container, max(0, min(self._level - 2, 100)), None))
        self._item = container[self._key] if isinstance(container, dict) else self._key
        names = function.__code__.co_varnames[: function.__code__.co_argcount]
        missing = [name for name in names if name not in arguments]
        is_spread = len(missing) > 1 and isinstance(self._item, tuple)
        given = {**dict(zip(missing, self._item if is_spread else [self._item])), **arguments}
        self._stores, self._made = bool(missing), 0
        self._call: Callable[[], object] = lambda: function(*(given[name] for name in names))

    @staticmethod
    def can_fill(container: Any) -> bool:
        return isinstance(container, (list, deque, dict)) and len(container) > 0

    def _fill_to(self, length: int) -> None:
        """Add the same item again and again, which takes next to no memory."""
        for _ in range(length - len(self._container)):
            self._made += 1
            if isinstance(self._container, dict):
                more = str(self._made) if isinstance(self._key, str) else self._made
                self._container[self._key + more] = self._item
            else:
                self._container.append(self._item)

    def _is_trimmed(self) -> bool:
        before = len(self._container)
        self._call()
        return len(self._container) < before + self._stores

    def _limit(self, budget: int) -> int | None:
        self._fill_to(self._level)  # The proof has emptied it.
        if self._is_trimmed():
            return None  # What it removes does not depend on the length.
        most = memory_taken() + budget
        while memory_taken() < most:
            for _ in range(_STORES_A_CHECK if self._stores else 1):
                longest = len(self._container)
                self._fill_to(0 if self._stores else longest + longest // 2 + 1)
                if self._is_trimmed():
                    return max(longest, len(self._container))
        return None

    def run(self, budget: int) -> Ceiling | None:
        try:
            limit = self._limit(budget)
        except Exception:  # The job's code is run out of context, so it may raise anything.
            return None
        return Ceiling(self._level, limit, "code", self._place) if limit else None

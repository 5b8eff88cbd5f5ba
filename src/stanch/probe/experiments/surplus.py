"""Finds the line at which objects gain a surplus reference, while the copy runs the job's code.

A surplus reference is one that nothing in Python accounts for, and that is never dropped.
"""

from __future__ import annotations

import gc
import sys
import types
from collections import Counter
from itertools import islice
from typing import Any, Iterable, NamedTuple

from .. import collector
from ..origin import is_user_file, module_of, name_of
from ..records import Place

_MOST_WATCHED, _ENOUGH_LEFT_BEHIND = 300, 12
_MOST_REACHED, _MOST_OF_ONE_CONTAINER = 1200, 24
_MOST_BYTES_SCANNED = 160
_OPAQUE = (type, types.ModuleType, types.FunctionType, types.FrameType, types.CodeType)
# Before 3.13, a frame's variables are copied into a dictionary once they are looked at.
_REFERENCES_A_LOCAL = 2 if sys.version_info < (3, 13) else 1


def _types_named(names: list[str]) -> set[int]:
    """Return the ids of the types that have these names."""
    kinds = {id(object): object}
    waiting = [object]
    for kind in waiting:
        fresh = [each for each in type.__subclasses__(kind) if id(each) not in kinds]
        kinds.update(zip(map(id, fresh), fresh))
        waiting += fresh
    return {key for key, kind in kinds.items() if name_of(kind) in names}


def _referents(item: Any) -> Iterable[Any]:
    kind = type(item)
    if kind in (list, tuple, set):
        return islice(item, _MOST_OF_ONE_CONTAINER)
    if kind is dict:
        return [part for pair in islice(item.items(), _MOST_OF_ONE_CONTAINER) for part in pair]
    return () if issubclass(kind, _OPAQUE) else gc.get_referents(item)[:_MOST_REACHED]


def user_frames(frame: types.FrameType | None) -> list[types.FrameType]:
    """Return the user's frames from this one outward."""
    found = []
    while frame is not None:
        found += [frame] if is_user_file(frame.f_code.co_filename) else []
        frame = frame.f_back
    return found


class _Rise(NamedTuple):
    call: int  # This number tells one run of a function from another.
    depth: int
    place: Place


class _Watched:
    def __init__(self, item: Any) -> None:
        self.item = item
        self.first: int | None = None
        self.surplus = 0
        self.is_in_reach = True
        self.rises: list[_Rise] = []

    def note(self, change: int, rise: _Rise) -> None:
        """Note a change in the surplus. A fall cancels the last rise in that run of a function."""
        own = [index for index, each in enumerate(self.rises) if each.call == rise.call]
        if change > 0:
            self.rises.append(rise)
        elif change < 0 and own:
            del self.rises[own[-1]]


class Surplus:
    def __init__(self, type_names: list[str], given: dict[str, Any]) -> None:
        self._types = _types_named(type_names)
        self._given = given
        self._words = given["memory"].cast("Q")  # It is indexed like `Samples.words`.
        self._watched: dict[int, _Watched] = {}
        # Each frame's id maps to its present line, and each object's surplus before that line.
        self._lines: dict[int, tuple[_Rise, dict[int, int]]] = {}
        self._calls = 0

    def _left_behind(self) -> list[_Watched]:
        return [each for each in self._watched.values() if each.rises and not each.is_in_reach]

    @property
    def has_enough(self) -> bool:
        return len(self._left_behind()) >= _ENOUGH_LEFT_BEHIND

    def _unlisted_parts(self, item: Any, listed: list[Any]) -> Iterable[Any]:
        """Yield referents that the collector misses, such as an array's base or a Cython field."""
        kind, words, known = type(item), self._words, set(map(id, listed))
        if module_of(kind) == "builtins" or issubclass(kind, _OPAQUE):
            return
        size = min(vars(type)["__basicsize__"].__get__(kind), _MOST_BYTES_SCANNED)
        for address in words[id(item) // 8 + 1 : (id(item) + size) // 8 - 1].tolist():
            is_new = address % 16 == 0 and 0 < address < 1 << 48 and address not in known
            if is_new and self._given["resident_bytes"](address, 16):
                count, its_type = words[address // 8 - 1], words[address // 8]
                if its_type in self._types and 0 < count < 1 << 20:
                    yield self._given["object_at"](address)

    def _references_from(self, frames: list[types.FrameType], result: Any) -> Counter[int]:
        """Count the references that the frames lead to, and start to watch new objects."""
        counts: Counter[int] = Counter([id(result)])
        reached = [result]
        seen: set[int] = set()
        for frame in frames:
            names = frame.f_locals
            for value in list(names.values()):
                counts[id(value)] += 1 if names is frame.f_globals else _REFERENCES_A_LOCAL
                reached.append(value)
        for item in reached:
            if id(item) not in seen and len(seen) < _MOST_REACHED:
                seen.add(id(item))
                if id(type(item)) in self._types and len(self._watched) < _MOST_WATCHED:
                    self._watched.setdefault(id(item), _Watched(item))
                parts = list(_referents(item))
                parts += list(self._unlisted_parts(item, parts))
                counts.update(map(id, parts))
                reached += parts
        return counts

    def _count(self, frames: list[types.FrameType], result: Any) -> None:
        known, control = self._references_from(frames, result), _Watched(object())
        for key, watched in list(self._watched.items()):
            if watched.item is not result:  # The tracer's own calls refer to the result too.
                count = sys.getrefcount(watched.item) - sys.getrefcount(control.item)
                watched.surplus = count - known[key]
            watched.first = watched.surplus if watched.first is None else watched.first
            watched.is_in_reach = bool(known[key])
            if not known[key] and watched.surplus <= min(0, watched.first):
                del self._watched[key]
                for _, counts in self._lines.values():
                    counts.pop(key, None)

    def note(self, frame: types.FrameType, is_return: bool, result: Any) -> None:
        """Call before each line of the user's, and when their function returns.

        Counts are compared within one frame, so what its callers hold meanwhile cancels out.
        """
        frames = user_frames(frame)
        self._count(frames, result)
        self._calls += 1
        line, before = self._lines.pop(id(frame), (None, {}))
        for key, watched in self._watched.items():
            if line:
                watched.note(watched.surplus - before.get(key, watched.first or 0), line)
        if not is_return:
            place = Place(frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name)
            line = _Rise(line.call if line else self._calls, len(frames), place)
            self._lines[id(frame)] = line, {k: w.surplus for k, w in self._watched.items()}

    def verdict(self) -> list[tuple[Place, str, int]]:
        """Return each line with a type and how many of that type leaked there, the surest first."""
        before = {key: sys.getrefcount(each.item) for key, each in self._watched.items()}
        collector.collect()  # Garbage may be what keeps the watched objects.
        for key, each in self._watched.items():
            each.surplus += sys.getrefcount(each.item) - before[key]
        suspects = [each for each in self._left_behind() if each.surplus > 0]
        own = {id(part) for each in self._watched.values() for part in (each, vars(each))}
        items = tuple(each.item for each in suspects)
        holders = [h for h in collector.referrers_of(*items) if id(h) not in own and h is not items]
        held = {id(part) for part in gc.get_referents(*holders)}
        leaked = [each for each in suspects if id(each.item) not in held]
        votes = Counter(
            (max(each.rises, key=lambda rise: rise.depth).place, name_of(type(each.item)))
            for each in leaked
        )
        self._watched.clear()
        return [(place, name, count) for (place, name), count in votes.most_common()]

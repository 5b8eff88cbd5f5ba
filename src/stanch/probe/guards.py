"""Reads the code around a container: which lines fill it, and what limit they enforce."""

from __future__ import annotations

import ast
import numbers
import re
from typing import Any, Iterator

from .origin import name_of, namespace_of
from .scopes import UNKNOWN, CodeIndex, Scope
from .timeout import attempt
from .touches import GROWS, SETS_ITEM, SHRINKS, Conditions, Touch, last_name, mentions
from .tree import Node
from .walk import ROOT, HeapWalk

_EPISODE_END = re.compile(r"(^|_)(dones?|terminated|truncated|terminal|game_over)($|_)")
_LAST_NAME = re.compile(r"(\w+)\W*$")
_OWNERS_READ = 4
_OVERSHOOT = 1.1
Reading = Any  # (level, limit), or UNKNOWN for a comparison that cannot be evaluated


def _number(scope: Scope, expression: ast.expr) -> Any:
    value = scope.evaluate(expression)
    if value is UNKNOWN and isinstance(expression, ast.BinOp):
        if isinstance(expression.op, ast.Add):  # `used + size_of_new_item`
            parts = [_number(scope, expression.left), _number(scope, expression.right)]
            return next((part for part in parts if part is not UNKNOWN), UNKNOWN)
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    return float(value) if is_number else UNKNOWN


def _period(scope: Scope, expression: ast.expr) -> Reading:
    if isinstance(expression, ast.BinOp) and isinstance(expression.op, ast.Mod):
        return _number(scope, expression), _number(scope, expression.right)
    return None


def _readings(scope: Scope, test: ast.expr, outcome: bool) -> Iterator[Reading]:
    """For a test that must come out this way: how far along, and where it will."""
    test = scope.meaning_of(test)
    if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        yield from _readings(scope, test.operand, not outcome)
    elif isinstance(test, ast.BoolOp):
        for part in test.values:
            yield from _readings(scope, part, outcome)
    elif isinstance(test, ast.Compare) and len(test.ops) == 1:
        operator = type(test.ops[0])
        left, right = _number(scope, test.left), _number(scope, test.comparators[0])
        if operator in (ast.Gt, ast.GtE, ast.Lt, ast.LtE):
            rising_left = (operator in (ast.Gt, ast.GtE)) == outcome
            yield (left, right) if rising_left else (right, left)
        elif operator is (ast.Eq if outcome else ast.NotEq):
            period = _period(scope, test.left)
            if period or UNKNOWN not in (left, right):
                yield period or (min(left, right), max(left, right))
    elif not outcome and _period(scope, test):
        yield _period(scope, test)


def _is_switched_off(scope: Scope, conditions: Conditions) -> bool:
    """Whether a plain setting, such as `if self.evict:`, keeps the statement from running."""
    for test, outcome in conditions:
        if isinstance(test, ast.BoolOp) and isinstance(test.op, ast.And) == outcome:
            if _is_switched_off(scope, tuple((part, outcome) for part in test.values)):
                return True
        elif isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
            if _is_switched_off(scope, ((test.operand, not outcome),)):
                return True
        elif _is_setting(scope, test):
            value = scope.evaluate(test)
            if isinstance(value, (int, str, type(None))) and bool(value) != outcome:
                return True
    return False


def _is_setting(scope: Scope, test: ast.expr) -> bool:
    if isinstance(test, ast.Compare):
        return isinstance(test.ops[0], (ast.Is, ast.IsNot))
    is_plain = isinstance(test, (ast.Name, ast.Attribute)) and not _ends_episode(test)
    return is_plain and scope.meaning_of(test) is test


def _ends_episode(test: ast.expr) -> bool:
    return any(_EPISODE_END.search(last_name(part)) for part in ast.walk(test))


def _ways_to(
    code: CodeIndex, scope: Scope, touch: Touch, depth: int = 0
) -> list[tuple[Scope, Touch]]:
    """The statement and the calls that lead to it, or nothing if it never runs."""
    if _is_switched_off(scope, touch.conditions) or not code.is_ever_called(scope):
        return []
    calls = code.calls.get(scope.name, []) if depth < 2 else []
    calls = [(s, call) for s, call in calls if s.name not in (scope.name, "__init__")]
    callers = [way for s, call in calls for way in _ways_to(code, s, call, depth + 1)]
    if calls and not callers and not scope.is_running:
        return []
    return [(scope, touch), *callers]


class Guards:
    def __init__(self, code: CodeIndex, walk: HeapWalk, node: Node) -> None:
        self._code, self._walk, self._node = code, walk, node
        self._path = [node.members[-1]]
        while walk.parents[self._path[-1]] != ROOT and len(self._path) < 50:
            self._path.append(walk.parents[self._path[-1]])
        self._item = walk.objects[self._path[0]]

    def _touching(self, step: int, name: str = "") -> list[tuple[Scope, Touch]]:
        objects = [self._walk.objects[index] for index in self._path[step : step + 2]]
        return self._code.touching(
            objects[0], objects[1] if objects[1:] else self, name
        )

    def read(self) -> None:
        for index in self._path[:_OWNERS_READ]:
            self._code.add_owner(self._walk.objects[index])
        name = _LAST_NAME.search(self._node.label)
        touches = self._touching(0, name.group(1) if name else "")
        facts = self._node.facts
        facts["keeps"] = self._keeping_lines(touches)
        if "ceiling" not in facts:
            for scope, touch in touches:
                self._read_limit(scope, touch)
        if "episode_end" in facts and "ceiling" not in facts:
            self._read_time_limit()

    def _grows(self, touch: Touch) -> bool:
        is_mapping = issubclass(type(self._item), dict)
        return touch.action == GROWS or (touch.action == SETS_ITEM and is_mapping)

    def _keeping_lines(
        self, touches: list[tuple[Scope, Touch]]
    ) -> list[dict[str, Any]]:
        """If a library does the storing, the user's line is the call to its wrapper."""
        found = [(s, t) for s, t in touches if s.is_user and self._grows(t)]
        for step in range(1, min(_OWNERS_READ, len(self._path))):
            wrappers = self._touching(step)
            found = found or [
                (s, t) for s, t in wrappers if s.is_user and t.action == GROWS
            ]
        if not found:  # `self.head = Link(item, self.head)` reads as a plain assignment
            found = [(s, t) for s, t in touches if s.is_user and s.name != "__init__"]
        places = {(s.path, t.line, s.name) for s, t in found}
        live = {
            (s.path, t.line, s.name) for s, t in found if _ways_to(self._code, s, t)
        }
        return [_place(*place) for place in sorted(live or places)[:6]]

    def _read_limit(self, scope: Scope, touch: Touch) -> None:
        ways = _ways_to(self._code, scope, touch)
        if (
            ways
            and touch.limit is not None
            and (self._grows(touch) or touch.action != SETS_ITEM)
        ):
            self._offer(scope, touch, (self._length(), _number(scope, touch.limit)))
        if self._grows(touch):
            for test, outcome in touch.conditions if ways else ():
                if _ends_episode(test):
                    self._note_episode(scope, test)
                if mentions(test, touch.subject):
                    for reading in _readings(scope, test, not outcome):
                        if UNKNOWN not in reading:
                            self._offer(scope, test, reading)
            return
        for way_scope, way in ways:
            for test, outcome in way.conditions:
                if _ends_episode(test) and touch.action == SHRINKS:
                    self._note_episode(way_scope, test)
                for reading in _readings(way_scope, test, outcome):
                    self._offer(way_scope, test, reading)

    def _length(self) -> Any:
        try:
            return len(self._item)
        except Exception:
            return UNKNOWN

    def _note_episode(self, scope: Scope, test: ast.expr) -> None:
        self._node.facts["episode_end"] = _place(scope.path, test.lineno, scope.name)

    def _offer(self, scope: Scope, source: Any, reading: Reading) -> None:
        line = source.line if isinstance(source, Touch) else source.lineno
        place, (level, limit) = _place(scope.path, line, scope.name), reading
        if UNKNOWN in reading:
            self._node.facts["unread_guard"] = place
        elif 0 < level <= limit * _OVERSHOOT + 1 and limit < float("inf"):
            found = {"level": level, "limit": limit, "rule": "code", "place": place}
            self._node.facts.setdefault("guards", []).append(found)

    def _read_time_limit(self) -> None:
        """Gymnasium's TimeLimit wrapper ends an episode, however long it has run."""
        for instances in self._walk.noted.values():
            for wrapper in (self._walk.objects[index] for index in instances[:1]):
                names = namespace_of(wrapper)
                if name_of(type(wrapper)) == "TimeLimit" and names.get(
                    "_elapsed_steps"
                ):
                    level, limit = names["_elapsed_steps"], names["_max_episode_steps"]
                    found = {
                        "level": level,
                        "limit": limit,
                        "rule": "max_episode_steps",
                    }
                    self._node.facts.setdefault("guards", []).append(found)


def _place(path: str, line: int, function: str) -> dict[str, Any]:
    return {"file": path, "line": line, "function": function}


def read_guards(
    code: CodeIndex, walk: HeapWalk, suspects: list[tuple[Node, bool]]
) -> None:
    for node, _ in suspects:
        attempt(Guards(code, walk, node).read, seconds=3)

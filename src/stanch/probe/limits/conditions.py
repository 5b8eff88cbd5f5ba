"""Evaluates the tests and loops that decide when a statement runs."""

from __future__ import annotations

import ast
import numbers
import re
from typing import Any, Iterator

from .accesses import Access, Conditions, last_name
from .scopes import UNKNOWN, CodeIndex, Scope

_EPISODE_END = re.compile(r"(^|_)(dones?|terminated|truncated|terminal|game_over)($|_)")
_ORDERINGS = (ast.Gt, ast.GtE, ast.Lt, ast.LtE)
Reading = Any  # A reading is (level, limit), and either may be UNKNOWN.


def number(scope: Scope, expression: ast.expr) -> Any:
    value = scope.evaluate(expression)
    if value is UNKNOWN and isinstance(expression, ast.BinOp) and type(expression.op) is ast.Add:
        # In a sum like `used + size_of_new_item`, the part that is known stands for the whole.
        parts = [number(scope, expression.left), number(scope, expression.right)]
        return next((part for part in parts if part is not UNKNOWN), UNKNOWN)
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    return float(value) if is_number else UNKNOWN


def _period(scope: Scope, expression: ast.expr) -> Reading:
    if isinstance(expression, ast.BinOp) and isinstance(expression.op, ast.Mod):
        return number(scope, expression), number(scope, expression.right)
    return None


def readings(scope: Scope, test: ast.expr, outcome: bool) -> Iterator[Reading]:
    """Yield the present level, and the limit at which the test will have this outcome."""
    test = scope.meaning_of(test)
    if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        yield from readings(scope, test.operand, not outcome)
    elif isinstance(test, ast.BoolOp):
        for part in test.values:
            yield from readings(scope, part, outcome)
    elif isinstance(test, ast.Compare) and len(test.ops) == 1:
        operator = type(test.ops[0])
        left, right = number(scope, test.left), number(scope, test.comparators[0])
        if operator in _ORDERINGS:
            rising_left = (operator in (ast.Gt, ast.GtE)) == outcome
            yield (left, right) if rising_left else (right, left)
        elif operator is (ast.Eq if outcome else ast.NotEq):
            period = _period(scope, test.left)
            if UNKNOWN not in (period or (left, right)):
                yield period or (min(left, right), max(left, right))
    elif not outcome and UNKNOWN not in (_period(scope, test) or (UNKNOWN,)):
        yield _period(scope, test)


def _is_switched_off(scope: Scope, conditions: Conditions) -> bool:
    """Return whether a plain setting, as in `if self.evict:`, stops the statement from running."""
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


def is_for_another_mode(scope: Scope, conditions: Conditions) -> bool:
    """Return whether a test of a word, as in `if mode == "fifo":`, stops the statement now."""
    return any(
        type(scope.evaluate(test.left)) is str and scope.evaluate(test) is (not outcome)
        for test, outcome in conditions
        if isinstance(test, ast.Compare)
    )


def _is_setting(scope: Scope, test: ast.expr) -> bool:
    if isinstance(test, ast.Compare):
        return isinstance(test.ops[0], (ast.Is, ast.IsNot))
    is_plain = isinstance(test, (ast.Name, ast.Attribute)) and not ends_episode(test)
    return is_plain and scope.meaning_of(test) is test


def _counters(node: ast.AST) -> list[ast.expr]:
    """Return the operands that count work, as in `steps_done % 100` or `len(done) < steps`.

    A comparison like `done > 0.5` tests a flag instead.
    """
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mod):
        return [node.left]
    if not (isinstance(node, ast.Compare) and isinstance(node.ops[0], _ORDERINGS)):
        return []
    sides = [node.left, *node.comparators]
    # Python 3.7 keeps a number in `n`.
    if any(vars(side).get("value", vars(side).get("n")) in (0, 0.5, 1) for side in sides):
        return []
    return [s for s in sides if not isinstance(s, ast.Call) or last_name(s.func) == "len"]


def ends_episode(test: ast.expr) -> bool:
    counting = {part for node in ast.walk(test) for c in _counters(node) for part in ast.walk(c)}
    flags = (part for part in ast.walk(test) if part not in counting)
    return any(_EPISODE_END.search(last_name(part)) for part in flags)


def ways_to(
    code: CodeIndex, scope: Scope, access: Access, depth: int = 0
) -> list[tuple[Scope, Access]]:
    """Return the statement and the calls that lead to it, or nothing if it never runs."""
    if _is_switched_off(scope, access.conditions) or not code.is_ever_called(scope):
        return []
    calls = code.calls_to(scope.name) if depth < 2 else []
    calls = [(s, call) for s, call in calls if s.name not in (scope.name, "__init__")]
    callers = [way for s, call in calls for way in ways_to(code, s, call, depth + 1)]
    if calls and not callers and not code.is_running(scope):
        return []
    return [(scope, access), *callers]


def progress_of(scope: Scope, loop: ast.stmt) -> Iterator[Reading]:
    """Yield how many passes a counted loop has made, and how many it will make in all."""
    if isinstance(loop, ast.While):
        yield from readings(scope, loop.test, False)
    elif isinstance(loop, ast.For) and isinstance(loop.target, ast.Name):
        passes, current = scope.evaluate(loop.iter), scope.evaluate(loop.target)
        if type(passes) is range and type(current) is int and current in passes:
            yield passes.index(current) + 1, len(passes)

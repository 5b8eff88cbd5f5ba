"""Reads how far a loop that collects its results has yet to go."""

from __future__ import annotations

import ast
from typing import Any, Iterator

from ..heap.iterators import ENDLESS, Position, share_done
from .accesses import Access, last_name
from .conditions import Reading, number, progress_of
from .scopes import UNKNOWN, Scope

_KEEP_THE_LENGTH = ("tqdm", "track", "enumerate", "zip", "sorted", "reversed", "list")
_COMPREHENSIONS = (ast.ListComp, ast.DictComp, ast.SetComp, ast.GeneratorExp)


def unwrapped(items: ast.expr) -> ast.expr:
    while isinstance(items, ast.Call) and items.args and last_name(items.func) in _KEEP_THE_LENGTH:
        items = items.args[0]
    return items


def passes_over(scope: Scope, items: ast.expr) -> Any:
    items = unwrapped(items)
    if isinstance(items, ast.Call) and last_name(items.func) == "trange" and len(items.args) == 1:
        return number(scope, items.args[0])
    value = scope.evaluate(items)
    try:
        return len(value)
    except Exception:  # Many iterables have no length, and the job's `__len__` may raise anything.
        return UNKNOWN


def spans(node: Any, line: int) -> bool:
    last = max(getattr(part, "lineno", 0) for part in ast.walk(node))
    return bool(node.lineno <= line <= last)


def _by_iterator(scope: Scope, loop: ast.For, grower: Access) -> Iterator[Reading]:
    """Read progress from the iterator, where the source does not tell, as in `for p in glob()`."""
    position = scope.outermost_loop
    if position and position.total and loop is grower.loops[0] and spans(loop, scope.line):
        yield position.total - position.left, position.total


def progress_in(scope: Scope, loop: ast.stmt, grower: Access, length: Any) -> Iterator[Reading]:
    """Yield a loop's progress, from its counter, the container's length or its iterator.

    The length serves only if the container gains one item in each pass.
    """
    counted = [reading for reading in progress_of(scope, loop) if UNKNOWN not in reading]
    yield from counted
    statement = next((s for s in vars(loop)["body"] if s.lineno == grower.line), None)
    is_one_a_pass = isinstance(statement, ast.Assign) or (
        isinstance(statement, ast.Expr)
        and last_name(vars(statement.value).get("func", loop)) == "append"
    )
    if not counted and isinstance(loop, ast.For):
        is_plain = is_one_a_pass and not grower.conditions
        reading = length, passes_over(scope, loop.iter) if is_plain else UNKNOWN
        yield from _by_iterator(scope, loop, grower) if UNKNOWN in reading else [reading]


def is_read_after(scope: Scope, loop: ast.stmt, container: ast.expr) -> bool:
    """Return whether anything reads the container after the loop.

    What a loop keeps and nothing reads again is a leak, however soon the loop ends.
    """
    if scope.name == "__init__" and isinstance(container, ast.Attribute):
        return True  # This is a data set that loads itself.
    end = max(getattr(node, "lineno", 0) for node in ast.walk(loop))
    later = [n for s in scope.body for n in ast.walk(s) if getattr(n, "lineno", 0) > end]
    calls = [node for node in later if isinstance(node, ast.Call)]
    only_counted = {id(a) for call in calls if last_name(call.func) == "len" for a in call.args}
    return any(
        isinstance(vars(node).get("ctx"), ast.Load)
        and last_name(node)
        and last_name(node) == last_name(container)
        and id(node) not in only_counted
        for node in later
    )


def _passes_of_comprehension(scope: Scope) -> Any:
    for node in (node for statement in scope.body for node in ast.walk(statement)):
        if isinstance(node, _COMPREHENSIONS) and spans(node, scope.line):
            return passes_over(scope, node.generators[0].iter)
    return UNKNOWN


def final_length(scope: Scope | None, length: int, loops: list[Position | None]) -> Any:
    """Return a comprehension's final length, if the passes to come add as much as those so far."""
    outermost, *inner = loops
    if outermost is None or outermost is ENDLESS:
        return UNKNOWN
    total = outermost.total or (_passes_of_comprehension(scope) if scope else UNKNOWN)
    if total is UNKNOWN or total <= outermost.left:
        return UNKNOWN if inner else length + outermost.left + 1
    share = share_done([Position(outermost.left, total), *inner])
    return round(length / share) if share else UNKNOWN

"""Reads how far a loop that collects its results has yet to go."""

from __future__ import annotations

import ast
from typing import Any, Iterator

from .accesses import Access, last_name
from .conditions import Reading, number, progress_of
from .scopes import UNKNOWN, Scope

_KEEP_THE_LENGTH = ("tqdm", "track", "enumerate", "zip", "sorted", "reversed", "list")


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
    except Exception:
        return UNKNOWN


def progress_in(scope: Scope, loop: ast.stmt, grower: Access, length: Any) -> Iterator[Reading]:
    """By the loop's counter, or else by the container, if that gains one item in each pass."""
    counted = [reading for reading in progress_of(scope, loop) if UNKNOWN not in reading]
    yield from counted
    statement = next((s for s in vars(loop)["body"] if s.lineno == grower.line), None)
    is_one_a_pass = isinstance(statement, ast.Assign) or (
        isinstance(statement, ast.Expr)
        and last_name(vars(statement.value).get("func", loop)) == "append"
    )
    if not counted and isinstance(loop, ast.For) and is_one_a_pass and not grower.conditions:
        reading = length, passes_over(scope, loop.iter)
        yield from [] if UNKNOWN in reading else [reading]


def is_read_after(scope: Scope, loop: ast.stmt, container: ast.expr) -> bool:
    """What a loop keeps and nothing reads again is a leak, however soon the loop ends."""
    if scope.name == "__init__" and isinstance(container, ast.Attribute):
        return True  # a data set that loads itself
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


def comprehension_under_way(scope: Scope) -> tuple[int, Any] | None:
    """Its line, and how long its list will be."""
    for node in (node for statement in scope.body for node in ast.walk(statement)):
        if isinstance(node, ast.ListComp) and len(node.generators) == 1:
            last = max(getattr(part, "lineno", 0) for part in ast.walk(node))
            if node.lineno <= scope.line <= last and not node.generators[0].ifs:
                return node.lineno, passes_over(scope, node.generators[0].iter)
    return None

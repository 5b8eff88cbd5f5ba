"""Finds the statements of a function that add to or take from a container."""

from __future__ import annotations

import ast
import re
from typing import Iterator, NamedTuple, Tuple

# Each condition is a test, and the way that it must come out for the statement to run.
Conditions = Tuple[Tuple[ast.expr, bool], ...]

GROWS, SHRINKS, SETS_ITEM, TRIMS, WRAPS, CALLS = range(6)
_GROWING = re.compile(
    r"_?(append|add|put|push|insert|extend|update$|setdefault|register|submit|store|write)"
)
_SHRINKING = re.compile(r"_?(pop|remove|discard|clear|truncate)")
_GROWING_FUNCTIONS = ("heappush", "insort", "insort_left", "insort_right")
_SHRINKING_FUNCTIONS = ("heappop", "heappushpop", "heapreplace")
_EXITS = (ast.Return, ast.Continue, ast.Break, ast.Raise)
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


class Access(NamedTuple):
    """One thing that a statement does to a container, or one call that it makes."""

    action: int
    subject: ast.expr  # This is the container, or for a call the function.
    line: int
    conditions: Conditions
    limit: ast.expr | None = None  # This is the length that a trim or a modulo allows.
    key: ast.AST | None = None  # For a call, this is the call itself.
    loops: tuple[ast.stmt, ...] = ()
    empties: bool = False


def last_name(expression: ast.AST) -> str:
    if isinstance(expression, ast.Attribute):
        return expression.attr
    return expression.id if isinstance(expression, ast.Name) else ""


def index_of(subscript: ast.Subscript) -> ast.AST:
    index: ast.AST = subscript.slice
    return vars(index)["value"] if type(index).__name__ == "Index" else index


def mentions(expression: ast.AST, subject: ast.expr) -> bool:
    name = last_name(subject.value if isinstance(subject, ast.Subscript) else subject)
    return bool(name) and any(last_name(part) == name for part in ast.walk(expression))


def _negated(bound: ast.expr | None) -> ast.expr | None:
    is_negative = isinstance(bound, ast.UnaryOp) and isinstance(bound.op, ast.USub)
    return vars(bound)["operand"] if is_negative else None


def _modulus(value: ast.AST) -> ast.expr | None:
    return value.right if isinstance(value, ast.BinOp) and isinstance(value.op, ast.Mod) else None


def _length_kept(value: ast.expr) -> ast.expr | None:
    """Return the N of `x[-N:]`, `x[:N]` or `nlargest(N, x)`."""
    if isinstance(value, ast.Call) and last_name(value.func) in (
        "nlargest",
        "nsmallest",
    ):
        return value.args[0] if value.args else None
    span = index_of(value) if isinstance(value, ast.Subscript) else None
    if not isinstance(span, ast.Slice):
        return None
    if span.upper is None:
        return _negated(span.lower)
    return span.upper if span.lower is None and not _negated(span.upper) else None


def _length_left(span: ast.AST) -> ast.expr | None:
    """Return the N of `del x[:-N]` or `del x[N:]`."""
    if not isinstance(span, ast.Slice):
        return None
    if span.lower is None:
        return _negated(span.upper)
    return span.lower if span.upper is None and not _negated(span.lower) else None


def _in_expression(node: ast.AST, line: int, when: Conditions) -> Iterator[Access]:
    if isinstance(node, ast.IfExp):
        yield from _in_expression(node.body, line, (*when, (node.test, True)))
        yield from _in_expression(node.orelse, line, (*when, (node.test, False)))
        return
    if isinstance(node, ast.Call):
        name = last_name(node.func)
        if name in _GROWING_FUNCTIONS + _SHRINKING_FUNCTIONS and node.args:
            action = GROWS if name in _GROWING_FUNCTIONS else SHRINKS
            yield Access(action, node.args[0], line, when)
        elif isinstance(node.func, ast.Attribute):
            if _GROWING.match(name) and (node.args or node.keywords):
                yield Access(GROWS, node.func.value, line, when)
            elif _SHRINKING.match(name):
                yield Access(SHRINKS, node.func.value, line, when, empties=name == "clear")
        yield Access(CALLS, node.func, line, when, key=node)
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, (ast.stmt, ast.ExceptHandler)):
            yield from _in_expression(child, line, when)


def _in_assignment(
    target: ast.expr, value: ast.expr, line: int, when: Conditions
) -> Iterator[Access]:
    if isinstance(target, (ast.Tuple, ast.List)):
        paired = isinstance(value, ast.Tuple) and len(value.elts) == len(target.elts)
        for place, part in enumerate(target.elts):
            source = vars(value)["elts"][place] if paired else value
            yield from _in_assignment(part, source, line, when)
        return
    if isinstance(target, ast.Subscript):
        key = index_of(target)
        if isinstance(key, ast.Slice):
            target = target.value
        else:
            yield Access(SETS_ITEM, target.value, line, when, _modulus(key), key)
    if _modulus(value):
        yield Access(WRAPS, target, line, when, _modulus(value))
    kept = _length_kept(value)
    if not mentions(value, target):
        yield Access(SHRINKS, target, line, when, empties=True)
    elif kept is not None:
        yield Access(TRIMS, target, line, when, kept)
    elif isinstance(value, (ast.Subscript, ast.ListComp, ast.DictComp)):
        yield Access(SHRINKS, target, line, when)
    else:
        yield Access(GROWS, target, line, when)


def _in_statement(statement: ast.stmt, when: Conditions) -> Iterator[Access]:
    line = statement.lineno
    yield from _in_expression(statement, line, when)
    if isinstance(statement, ast.Assign):
        for target in statement.targets:
            yield from _in_assignment(target, statement.value, line, when)
    elif isinstance(statement, ast.AugAssign):
        yield Access(GROWS, statement.target, line, when)
    elif isinstance(statement, ast.Delete):
        for target in statement.targets:
            if isinstance(target, ast.Subscript):
                left = _length_left(index_of(target))
                yield Access(TRIMS if left else SHRINKS, target.value, line, when, left)


def _in_block(statement: ast.stmt, when: Conditions) -> Iterator[Access]:
    if isinstance(statement, (ast.If, ast.While)):
        yield from accesses_in(statement.body, (*when, (statement.test, True)))
        yield from accesses_in(statement.orelse, (*when, (statement.test, False)))
        return
    for field in ("body", "orelse", "finalbody"):
        yield from accesses_in(getattr(statement, field, []), when)
    for clause in getattr(statement, "handlers", getattr(statement, "cases", [])):
        yield from accesses_in(clause.body, when)


def accesses_in(body: list[ast.stmt], when: Conditions = ()) -> Iterator[Access]:
    for statement in body:
        if isinstance(statement, (*FUNCTIONS, ast.ClassDef)):
            continue
        yield from _in_statement(statement, when)
        loop = (statement,) if isinstance(statement, (ast.For, ast.While)) else ()
        for access in _in_block(statement, when):
            yield access._replace(loops=loop + access.loops)
        if isinstance(statement, ast.If) and isinstance(statement.body[-1], _EXITS):
            when = (*when, (statement.test, False))

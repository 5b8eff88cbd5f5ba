"""Reads how far the job has come: the loops that its main thread is in, outermost first."""

from __future__ import annotations

import ast
from itertools import takewhile
from types import FrameType
from typing import Any, Iterator

from ..failures import Counted
from ..heap.roots import locals_of
from ..inspectors import INSPECTORS
from ..inspectors.ipython import short_place
from ..inspectors.tqdm import bar_over, bars_among
from ..origin import is_user_file
from ..records import Progress
from .accesses import FUNCTIONS, last_name
from .conditions import number, readings
from .loops import passes_over, spans, unwrapped
from .scopes import UNKNOWN, CodeIndex, Scope

_MOST_LOOPS = 2
_CLOCKS = ("time", "monotonic", "perf_counter")


def _loops_around(node: Any, line: int) -> Iterator[ast.For | ast.While]:
    for field in ("body", "orelse", "finalbody", "handlers"):
        for statement in getattr(node, field, ()):
            if spans(statement, line) and not isinstance(statement, FUNCTIONS):
                if isinstance(statement, (ast.For, ast.While)):
                    yield statement
                yield from _loops_around(statement, line)


def _exits(loop: ast.For | ast.While) -> Iterator[tuple[ast.expr, bool]]:
    """Yield the test of a `while` or an `if ...: break`, with the outcome that ends the loop."""
    for statement in loop.body:
        if isinstance(statement, ast.If) and isinstance(
            statement.body[-1], (ast.Break, ast.Return)
        ):
            yield statement.test, True
    if isinstance(loop, ast.While):
        yield loop.test, False


def _reads_a_clock(test: ast.expr) -> bool:
    calls = (node for node in ast.walk(test) if isinstance(node, ast.Call))
    return any(last_name(call.func) in _CLOCKS for call in calls)


def _by_items(scope: Scope, loop: ast.For) -> Iterator[tuple[Any, Any]]:
    items = unwrapped(loop.iter)
    passes, current = scope.evaluate(items), scope.evaluate(loop.target)
    if isinstance(items, ast.Call) and last_name(items.func) == "trange":
        bounds = [scope.evaluate(argument) for argument in items.args]
        passes = range(*bounds) if all(type(bound) is int for bound in bounds) else passes
    if type(passes) is range and type(current) is int and current in passes:
        yield passes.index(current), len(passes)
    elif last_name(vars(loop.iter).get("func", loop)) == "enumerate":
        index = vars(loop.target).get("elts", [loop.target])[0]
        yield number(scope, index), passes_over(scope, loop.iter)
    yield from bar_over(passes)


def _of_loop(scope: Scope, loop: ast.For | ast.While, frame: FrameType) -> Progress:
    target = last_name(loop.target) if isinstance(loop, ast.For) else ""
    word = target if target.isidentifier() and len(target) > 1 else "pass"
    found = [(word, pair) for pair in _by_items(scope, loop)] if isinstance(loop, ast.For) else []
    # The items come first, since a test like `if patience > 5` stands still or starts afresh.
    for test, outcome in _exits(loop):
        unit = "clock" if _reads_a_clock(test) else word
        found += [(unit, pair) for pair in readings(scope, test, outcome)]
    if isinstance(loop, ast.While):
        found += [(word, pair) for pair in bars_among(locals_of(frame) or frame.f_globals)]
    place = f"({short_place(scope.path, loop.lineno)})"
    known = (Progress(f"{u} {place}", *map(float, p)) for u, p in found if UNKNOWN not in p)
    return next(known, Progress(f"{word} {place}", 0, None))


def _of_frame(frame: FrameType, code: CodeIndex) -> Iterator[Progress]:
    if not is_user_file(frame.f_code.co_filename):
        for inspector in INSPECTORS:
            with Counted():
                yield from inspector.progress(frame)
        return
    for scope in code.user_scopes:
        if scope.has_frame and (scope.code, scope.line) == (frame.f_code, frame.f_lineno):
            for loop in _loops_around(scope, scope.line):
                yield _of_loop(scope, loop, frame)
            return


def read_progress(code: CodeIndex, frames: list[FrameType]) -> list[Progress]:
    """Return the main thread's loops. `frames` has all threads, as heap/roots.py orders them."""
    of_main = [*frames[:1], *takewhile(lambda frame: frame.f_back is not None, frames[1:])]
    return [each for frame in of_main for each in _of_frame(frame, code)][:_MOST_LOOPS]

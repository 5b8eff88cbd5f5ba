"""Reads how far the job has come: the loops that its main thread is in, outermost first."""

from __future__ import annotations

import ast
import contextlib
import os
from itertools import takewhile
from types import FrameType
from typing import Any, Iterator

from .accesses import FUNCTIONS, last_name
from .conditions import number, readings
from .inspectors import INSPECTORS
from .inspectors.tqdm import bar_over, bars_among
from .loops import passes_over, unwrapped
from .origin import is_user_file
from .records import Progress
from .roots import locals_of
from .scopes import UNKNOWN, CodeIndex, Scope

_MOST_LOOPS = 2


def _loops_around(node: Any, line: int) -> Iterator[ast.For | ast.While]:
    for field in ("body", "orelse", "finalbody", "handlers"):
        for statement in getattr(node, field, ()):
            last = max(getattr(part, "lineno", 0) for part in ast.walk(statement))
            if statement.lineno <= line <= last and not isinstance(statement, FUNCTIONS):
                if isinstance(statement, (ast.For, ast.While)):
                    yield statement
                yield from _loops_around(statement, line)


def _by_exit(scope: Scope, loop: ast.For | ast.While) -> Iterator[tuple[Any, Any]]:
    """`if step >= most: break`, and the test of a `while`."""
    for statement in loop.body:
        if isinstance(statement, ast.If) and isinstance(
            statement.body[-1], (ast.Break, ast.Return)
        ):
            yield from readings(scope, statement.test, True)
    if isinstance(loop, ast.While):
        yield from readings(scope, loop.test, False)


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
    found = list(_by_items(scope, loop)) if isinstance(loop, ast.For) else []
    found = [pair for pair in found if UNKNOWN not in pair][:1]
    # `if patience > 5: break` stands still or starts afresh, so the items come first.
    found += [pair for pair in _by_exit(scope, loop) if UNKNOWN not in pair]
    if isinstance(loop, ast.While):
        found += bars_among(locals_of(frame) or frame.f_globals)
    target = last_name(loop.target) if isinstance(loop, ast.For) else ""
    word = target if target.isidentifier() and len(target) > 1 else "pass"
    name = f"{word} ({os.path.basename(scope.path)}:{loop.lineno})"
    return Progress(name, *map(float, found[0])) if found else Progress(name, 0, None)


def _of_frame(frame: FrameType, code: CodeIndex) -> Iterator[Progress]:
    if not is_user_file(frame.f_code.co_filename):
        for inspector in INSPECTORS:
            with contextlib.suppress(Exception):
                yield from inspector.progress(frame)
        return
    for scope in code.user_scopes:
        if scope.has_frame and (scope.code, scope.line) == (frame.f_code, frame.f_lineno):
            for loop in _loops_around(scope, scope.line):
                yield _of_loop(scope, loop, frame)
            return


def read_progress(code: CodeIndex, frames: list[FrameType]) -> list[Progress]:
    """`frames` are those of all threads, as roots.py orders them."""
    of_main = [*frames[:1], *takewhile(lambda frame: frame.f_back is not None, frames[1:])]
    return [each for frame in of_main for each in _of_frame(frame, code)][:_MOST_LOOPS]

"""Where a walk starts, in the order that gives the user's own names first claim."""

from __future__ import annotations

import sys
from types import FrameType, FunctionType
from typing import Any, Dict, Iterator, List, Tuple

from ..failures import Counted
from ..inspectors import INSPECTORS
from ..inspectors.interface import Leftover
from ..origin import is_user_class, is_user_file, is_user_module, namespace_of

# Each namespace comes with the prefix that goes before its names.
Roots = List[Tuple[str, Dict[Any, Any]]]


def all_frames(threads: dict[int, list[FrameType]]) -> list[FrameType]:
    """Return all frames, outermost first in each thread: the outer ones' names change least."""
    # The main thread's identifier is its control block, which lies above the others'.
    return [frame for key in sorted(threads, reverse=True) for frame in reversed(threads[key])]


def waiting_stacks() -> dict[int, list[FrameType]]:
    """Return the stacks that libraries have set aside, as if they were the last threads."""
    stacks: list[list[FrameType]] = []
    for inspector in INSPECTORS:
        with Counted():
            stacks += inspector.waiting_stacks()
    return {-number: stack for number, stack in enumerate(stacks, 1)}


def locals_of(frame: FrameType) -> dict[str, Any]:
    names = frame.f_locals
    return {} if names is frame.f_globals else dict(names)


def modules() -> list[tuple[str, Any]]:
    return [(name, m) for name, m in list(sys.modules.items()) if type(name) is str]


def user_files() -> list[str]:
    paths = [namespace_of(module).get("__file__") for _, module in modules()]
    return sorted({str(p) for p in paths if is_user_file(p) and str(p).startswith("/")})


def user_namespaces(frames: list[FrameType]) -> list[dict[str, Any]]:
    """Return the user's globals. A spawned worker's functions have some that are in no module."""
    found = [f.f_globals for f in frames if is_user_file(f.f_code.co_filename)]
    found += [namespace_of(module) for _, module in modules() if is_user_module(module)]
    return list({id(names): names for names in found}.values())


def _is_imported(value: object) -> bool:
    if type(value) is FunctionType:
        return not is_user_file(value.__code__.co_filename)
    return issubclass(type(value), type) and not is_user_class(value)  # type: ignore[arg-type]


def _frame_roots(frame: FrameType) -> Roots:
    return [(f"{frame.f_code.co_name}() local ", locals_of(frame))]


def user_roots(frames: list[FrameType]) -> Iterator[Roots]:
    yield [("", inspector.roots()) for inspector in INSPECTORS]
    found: Roots = []
    injected = {name: value for each in INSPECTORS for name, value in each.injected().items()}
    for names in user_namespaces(frames):
        module = str(names.get("__name__"))
        own = {
            name: value
            for name, value in list(names.items())
            if not _is_imported(value) and not str(name).startswith("__")
            if injected.get(name, injected) is not value
        }
        found.append(("global " if module.endswith("main__") else f"{module}.", own))
    yield found
    for frame in frames:
        if is_user_file(frame.f_code.co_filename):
            yield _frame_roots(frame)


def leftovers() -> Iterator[Leftover]:
    for inspector in INSPECTORS:
        with Counted():
            yield from inspector.leftovers()


def library_roots(frames: list[FrameType]) -> Iterator[Roots]:
    for frame in frames:
        yield _frame_roots(frame)
    yield [
        (f"{name}.", namespace_of(module))
        for name, module in modules()
        if not name.startswith("_stanch_probe")
    ]

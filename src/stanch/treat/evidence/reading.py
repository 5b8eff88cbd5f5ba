"""Finds the code that reads a container's items, under any of its names."""

import ast
from collections.abc import Iterator
from typing import NamedTuple

from stanch.treat.evidence.code import called_name
from stanch.treat.evidence.project import LostError, Project, Use

_READS_NO_ITEM = {"append", "appendleft", "extend", "insert", "add", "update", "clear"}
_READS_A_FEW = {"pop", "popleft", "popitem", "get", "setdefault", "remove", "discard"}
_DRAWS_A_FEW = {"sample", "choice", "choices"}


class Read(NamedTuple):
    place: str
    is_whole: bool  # or it may be


def _is_tail(index: ast.expr) -> bool:
    return not isinstance(index, ast.Slice) or isinstance(index.lower, ast.UnaryOp)


def _climb(use: Use, depth: int) -> Use:
    """From `logs` to `logs["loss"]`, if the container is one of several in another."""
    code, node = use
    for _ in range(depth):
        if isinstance(above := code.parent(node), ast.Subscript) and above.value is node:
            node = above
    return Use(code, node)


def _have_other_keys(one: ast.AST, other: ast.AST) -> bool:
    match one, other:
        case ast.Subscript(slice=ast.Constant(value=a)), ast.Subscript(slice=ast.Constant(value=b)):
            return isinstance(a, str) and isinstance(b, str) and a != b
    return False


def _reads(project: Project, container: Use) -> Iterator[Read]:
    depth = ast.unparse(container.node).count("[")
    seen = project.owners(container)
    waiting = list(seen)
    while waiting:
        for use in project.uses(waiting.pop()):
            code, node = _climb(use, depth)
            if _have_other_keys(node, container.node):
                continue
            above, place = code.parent(node), code.place(node)
            argument = above if isinstance(above, ast.keyword) else node
            aliases = []
            match code.parent(argument):
                case ast.Attribute(attr=method) if method not in _READS_NO_ITEM:
                    yield Read(place, method not in _READS_A_FEW)
                case ast.Subscript(ctx=ast.Load(), slice=index):
                    yield Read(place, not _is_tail(index))
                case ast.Compare():
                    yield Read(place, False)
                case ast.Call() as call if called_name(call) != "len":
                    is_own = not project.is_of_library(Use(code, call.func))
                    if not (aliases := project.receivers(call, argument) if is_own else []):
                        yield Read(place, called_name(call) not in _DRAWS_A_FEW)
                case ast.Assign(targets=[ast.Name() | ast.Attribute() as target]):
                    aliases = [project.variable_of(Use(code, target))]
                case ast.Attribute() | ast.Subscript() | ast.Call() | ast.If() | ast.While():
                    pass
                case _:
                    yield Read(place, True)
            waiting += set(aliases) - seen
            seen |= set(aliases)


def reads_of(project: Project, container: Use) -> list[Read]:
    try:
        return list(_reads(project, container))
    except LostError as lost:
        return [Read(str(lost), True)]

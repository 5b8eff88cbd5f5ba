"""Finds the code that reads a container's items, under any of its names."""

import ast
import contextlib
from collections.abc import Iterator
from typing import NamedTuple

from stanch.treat.evidence.code import Variable, called_name
from stanch.treat.evidence.project import LostError, Project, Use

_READS_NO_ITEM = {"append", "appendleft", "extend", "insert", "add", "update", "clear"}
_READS_A_FEW = {"pop", "popleft", "popitem", "get", "setdefault", "remove", "discard"}
_DRAWS_A_FEW = {"sample", "choice", "choices"}
_KEEPS_THE_ORDER = {"list", "tuple", "array", "asarray", "stack"}


class Read(NamedTuple):
    place: str
    is_whole: bool  # This is true if it reads all items, or may do so.
    use: Use | None = None  # This is the container there, or None if it could not be followed.


def _is_tail(index: ast.expr) -> bool:
    return not isinstance(index, ast.Slice) or isinstance(index.lower, ast.UnaryOp)


def _climb(use: Use, depth: int) -> Use:
    """Go from `logs` to `logs["loss"]`, for a container that is nested `depth` levels deep."""
    code, node = use
    for _ in range(depth):
        if isinstance(above := code.parent(node), ast.Subscript) and above.value is node:
            node = above
        elif getattr(above, "attr", "") == "setdefault":
            node = code.parent(above)
    return Use(code, node)


def _past_conversion(use: Use) -> Use:
    """Skip a conversion that uses no more items, as in `list(x)[-5:]` or `sample(list(x), 5)`."""
    match call := use.code.parent(use.node):
        case ast.Call(args=[_], keywords=[]) if called_name(call) in _KEEPS_THE_ORDER:
            above = use.code.parent(call)
            is_tail = isinstance(above, ast.Subscript) and isinstance(above.slice, ast.Slice)
            is_draw = isinstance(above, ast.Call) and called_name(above) in _DRAWS_A_FEW
            return Use(use.code, call) if is_tail or is_draw else use
    return use


def _have_other_keys(one: ast.AST, other: ast.AST) -> bool:
    match one, other:
        case ast.Subscript(slice=ast.Constant(value=a)), ast.Subscript(slice=ast.Constant(value=b)):
            return isinstance(a, str) and isinstance(b, str) and a != b
    return False


def _given_to(project: Project, returned: Use) -> list[Variable]:
    """Return the variables that get a function's result, or [] if any caller does otherwise."""
    code, function = returned.code, returned.code.scope_of(returned.node)
    is_plain = isinstance(function, ast.FunctionDef) and not function.decorator_list
    found = []
    if isinstance(function, ast.FunctionDef) and is_plain and code.parent(function) is code.tree:
        for at, node in project.uses(Variable(code.tree, function.name)):
            match at.parent(node), at.parent(at.parent(node)):
                case ast.Call(func=func), ast.Assign(targets=[ast.Name() | ast.Attribute() as to]):
                    if func is not node:
                        return []
                    found.append(project.variable_of(Use(at, to)))
                case _:
                    return []
    return found


def _reads(project: Project, container: Use, seen: set[Variable]) -> Iterator[Read]:
    """Yield each read of the container, and add each of its names to `seen`."""
    text = ast.unparse(container.node)
    depth = text.count("[") - text.count("[]") + text.count(".setdefault(")
    seen |= project.owners(container)
    waiting = list(seen)
    while waiting:
        for use in project.uses(waiting.pop()):
            if _have_other_keys((named := _climb(use, depth)).node, container.node):
                continue
            code, node = here = _past_conversion(named)
            above, place = code.parent(node), code.place(node)
            argument = above if isinstance(above, ast.keyword) else node
            aliases = []
            match code.parent(argument):
                case ast.Attribute(attr=method) if method not in _READS_NO_ITEM:
                    yield Read(place, method not in _READS_A_FEW, here)
                case ast.Subscript(ctx=ast.Load(), slice=index):
                    yield Read(place, not _is_tail(index), here)
                case ast.Compare():
                    yield Read(place, False, here)
                case ast.Call() as call if called_name(call) in ("len", "heappush"):
                    pass
                case ast.Call() as call:
                    is_own = not project.is_of_library(Use(code, call.func))
                    if not (aliases := project.receivers(call, argument) if is_own else []):
                        yield Read(place, called_name(call) not in _DRAWS_A_FEW, here)
                case ast.Assign(targets=[ast.Name() | ast.Attribute() as target]):
                    aliases = [project.variable_of(Use(code, target))]
                case ast.Return():
                    if not (aliases := _given_to(project, here)):
                        yield Read(place, True, here)
                case ast.Attribute() | ast.Subscript() | ast.If() | ast.While():
                    pass
                case ast.UnaryOp(op=ast.Not()):
                    pass
                case ast.BoolOp() as test if isinstance(code.parent(test), ast.If | ast.While):
                    pass
                case ast.IfExp(test=test) if test is node:
                    pass
                case _:
                    yield Read(place, True, here)
            waiting += set(aliases) - seen
            seen |= set(aliases)


def reads_of(project: Project, container: Use) -> list[Read]:
    try:
        return list(_reads(project, container, set()))
    except LostError as lost:
        return [Read(str(lost), True)]


def counts_from_front(read: Read) -> bool:
    above = read.use.code.parent(read.use.node) if read.use else None
    return isinstance(above, ast.Subscript) and not isinstance(above.slice, ast.UnaryOp | ast.Slice)


def key_at(use: Use) -> ast.expr | None:
    """Return `key` in `x[key]`, `x.setdefault(key, ...)` and `key in x`."""
    above = use.code.parent(use.node)
    match above, use.code.parent(above):
        case ast.Subscript(slice=key), _:
            return key
        case ast.Attribute(), ast.Call(args=[key, *_]):
            return key
        case ast.Compare(left=key, ops=[ast.In() | ast.NotIn()]), _:
            return key
    return None


def may_want_any(read: Read, key: str) -> bool:
    """Return whether a look-up, such as `models[best]`, may go wrong once old items are gone.

    It cannot if it uses the key that is stored under, or if the code checks what the container has.
    """
    if read.use is None or not counts_from_front(read):
        return False
    code, node = read.use
    index, name = vars(code.parent(node))["slice"], ast.unparse(node)
    if isinstance(index, ast.Constant) or ast.unparse(index) == key:
        return False
    around = [each for each in code.ancestors(node) if isinstance(each, ast.stmt)]
    # The check may be anywhere in the read's function, or else in its top-level statement.
    text = ast.unparse(around[-1] if (scope := code.scope_of(node)) is code.tree else scope)
    return f"len({name})" not in text and f" in {name}" not in text


def names_of(project: Project, container: Use) -> set[Variable]:
    """Return the variables that refer to the container, as far as it can be followed."""
    seen: set[Variable] = set()
    with contextlib.suppress(LostError):
        list(_reads(project, container, seen))
    return seen

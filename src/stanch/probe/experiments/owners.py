"""Finds the Python object behind native memory that no walk can reach, by destroying suspects.

For example, a reused protobuf message keeps its arena, and a tokenizer its cache. The suspects are
the objects that the allocating lines use. Nothing can run safely afterwards, so this step is last.
"""

from __future__ import annotations

import ast
import gc
import time
import types
from collections import Counter
from functools import partial
from typing import Any, Iterator, NamedTuple

from ..failures import Counted
from ..heap.containers import measure_for
from ..heap.walk import ROOT, HeapWalk
from ..holders.tree import HolderTree
from ..inspectors import INSPECTORS, inspector_for
from ..limits.loops import spans
from ..limits.scopes import UNKNOWN, CodeIndex, Scope
from ..origin import is_user_class, module_of, namespace_of
from ..samples import Sample, Samples
from ..timeout import die_after

_LEAST_BYTES = 512 * 1024
_LEAST_SPAN_SECONDS, _LATELY_SECONDS = 5, 10  # A growing site has old samples and new ones.
_MOST_SITES, _MOST_SUSPECTS, _DEEPEST = 6, 40, 3
_NEVER_OWNERS = (type, types.ModuleType, types.FunctionType, types.BuiltinFunctionType)


class Suspect(NamedTuple):
    item: Any
    key: int  # This is the key of the suspect's node.
    expression: str  # The user's line reaches the suspect by this expression.
    depth: int


def _growing(samples: Samples) -> list[list[Sample]]:
    by_stack: dict[int, list[Sample]] = {}
    for sample in samples.unclaimed():
        if not sample.device and not sample.is_small:
            by_stack.setdefault(sample.stack, []).append(sample)
    found, now = [], time.monotonic()
    for own in by_stack.values():
        births, size = [sample.born or 0 for sample in own], sum(s.weight for s in own)
        is_spread = max(births) - min(births) > _LEAST_SPAN_SECONDS
        if size >= _LEAST_BYTES and is_spread and max(births) > now - _LATELY_SECONDS:
            found.append((size, own))
    return [own for _, own in sorted(found, key=lambda pair: -pair[0])[:_MOST_SITES]]


def _dotted(node: ast.AST) -> str:
    if isinstance(node, ast.Attribute):
        owner = _dotted(node.value)
        return owner and f"{owner}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""


def _used_at(scope: Scope, line: int) -> Iterator[tuple[str, Any]]:
    for statement in (node for part in scope.body for node in ast.walk(part)):
        is_simple = isinstance(statement, ast.stmt) and not hasattr(statement, "body")
        if is_simple and spans(statement, line):
            named = [(_dotted(node), node) for node in ast.walk(statement) if _dotted(node)]
            for text, node in sorted(named, key=lambda pair: -len(pair[0])):
                yield text, scope.find(node)


def _may_own(item: Any) -> bool:
    kind = type(item)
    is_plain = item is UNKNOWN or issubclass(kind, _NEVER_OWNERS) or module_of(kind) == "builtins"
    # The walk has already seen what an object keeps if its inspector visits it.
    return not is_plain and not inspector_for(kind).visits


def _parts_of(item: Any) -> Iterator[tuple[str, Any]]:
    names = namespace_of(item)
    yield from ((f".{name}" * is_user_class(type(item)), v) for name, v in list(names.items()))
    measure = measure_for(type(item))
    if not measure or measure(item) <= _MOST_SUSPECTS:  # Listing the items writes to each.
        yield from (("", part) for part in gc.get_referents(item) if part is not names)


def _too_costly(tree: HolderTree, budget: int) -> set[int]:
    """Return the keys of nodes that hold over `budget` bytes of small objects.

    Destroying such a node would write to all of them.
    """
    sizes: Counter[int] = Counter()
    for node in tree.nodes:
        size = sum(sample.weight for sample in node.samples if sample.is_small)
        sizes.update({each.key: size for each in node.lineage()})
    return {key for key, size in sizes.items() if size > budget}


def find_suspects(code: CodeIndex, walk: HeapWalk, tree: HolderTree, budget: int) -> list[Suspect]:
    """Return the suspects, innermost first, so a library's object is tried before its wrapper."""
    places = (place for own in _growing(walk.samples) for place in walk.samples.lines_of(own[0]))
    waiting = [
        (text, value, 0)
        for path, line in dict.fromkeys(places)
        for scope in code.user_scopes
        if scope.path == path
        for text, value in _used_at(scope, line)
    ]
    found: dict[int, Suspect] = {}
    for text, item, depth in waiting:
        if id(item) in found or len(found) == _MOST_SUSPECTS or not _may_own(item):
            continue
        index = walk.index_of(item)
        if index != ROOT:
            found[id(item)] = Suspect(item, tree.want(index).key, text, depth)
            parts = _parts_of(item) if depth < _DEEPEST else ()
            waiting += [(text + step, part, depth + 1) for step, part in parts]
    costly = _too_costly(tree, budget) if found else set()
    affordable = (each for each in found.values() if each.key not in costly)
    return sorted(affordable, key=lambda each: (is_user_class(type(each.item)), -each.depth))


def _experiments(suspects: list[Suspect], destroy: Any) -> Iterator[tuple[int | None, str, Any]]:
    for inspector in INSPECTORS:
        yield from ((None, name, empty) for name, empty in inspector.native_caches().items())
    yield from ((each.key, each.expression, partial(destroy, each.item)) for each in suspects)


def destroy_each(suspects: list[Suspect], samples: Samples, destroy: Any) -> Iterator[Any]:
    """Empty each native cache, destroy each suspect, and yield Owners of recording/events.py."""
    for key, expression, action in _experiments(suspects, destroy) if _growing(samples) else ():
        samples.take_freed()
        die_after(seconds=3)
        with Counted():
            action()
        freed = [sample for sample in samples.take_freed() if not sample.claimed]
        if sum(sample.weight for sample in freed) >= _LEAST_BYTES / 2:
            yield {"key": key, "expression": expression, "sites": Samples.by_stack(freed)}


def break_cycles(native_cycles: list[Any], samples: Samples) -> dict[int, int]:
    """Break the cycles that a library has made in native code, and return what comes back."""
    samples.take_freed()
    while native_cycles:
        inspector_for(type(native_cycles[-1])).break_cycles(native_cycles.pop())
    return Samples.by_stack(samples.take_freed())

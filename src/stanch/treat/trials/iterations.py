"""Chooses the lines whose runs count as the job's iterations."""

from collections.abc import Iterator
from typing import NamedTuple

import libcst as cst

from stanch.diagnose.model import Line
from stanch.errors import StanchError
from stanch.treat.editing.source import Source, Sources, last_name, moved, names_in
from stanch.treat.leak_context import LeakContext
from stanch.treat.recipes.folding import repetitions

_MOST_COUNTERS = 6
# The body of a function with one of these wrappers does not run on every call.
_SKIPS_ITS_BODY = {"function", "jit", "pmap", "script", "compile", "njit", "cache", "lru_cache"}


class CountedLine(NamedTuple):
    line: Line
    source: Source
    statement: cst.CSTNode


def anchor_at(source: Source, node: cst.CSTNode) -> CountedLine:
    node = source.statement_of(node)
    number, function = source.line_of(node), source.function_of(node)
    return CountedLine(
        Line(source.path, number, "causes", function, source.text(number)), source, node
    )


def _runs_as_python(source: Source, node: cst.CSTNode) -> bool:
    functions = [above for above in source.ancestors(node) if isinstance(above, cst.FunctionDef)]
    wrappers = {name for f in functions for wrapper in f.decorators for name in names_in(wrapper)}
    names = {function.name.value for function in functions}
    for call in source.all(cst.Call):
        is_wrapped = call.args and last_name(call.args[0].value) in names
        # TorchScript compiles a whole module, from its `forward`.
        if is_wrapped or (last_name(call) == "script" and "forward" in names):
            wrappers.add(last_name(call))
    return bool(functions or source.loops_around(node)) and not wrappers & _SKIPS_ITS_BODY


def _candidates(leak: LeakContext) -> list[tuple[Source, cst.CSTNode]]:
    found: list[tuple[Source, cst.CSTNode]] = []
    # A patch slows the producer, so the consumer is counted.
    if leak.finding.cause == "queue_backlog":
        sources = leak.files(leak.holder_name)
        calls = [(source, call) for source in sources for call in source.all(cst.Call)]
        taking = [(s, call) for s, call in calls if last_name(call) in ("get", "get_nowait")]
        found += [(s, call) for s, call in taking if leak.holder_name in names_in(call)]
    # A patch makes the lines that build the graph run once, so `run` is counted.
    if leak.finding.cause == "graph_growth":
        found += [(s, call) for s, call in leak.nodes(cst.Call) if last_name(call) == "run"]
    # The blamed lines ran before the fork, and it is reading that copies the pages.
    if leak.finding.cause == "copy_on_write":
        items = [(s, item) for s in leak.files(leak.holder_name) for item in s.all(cst.Subscript)]
        found += [(s, item) for s, item in items if last_name(item) == leak.holder_name]
    # A patch may turn a loop of calls into one call, so the whole loop is counted.
    found += [(each.source, each.loop) for each in repetitions(leak)]
    for line in leak.lines:
        statements = list(leak.nodes(cst.BaseSmallStatement, [line]))
        found += statements[:1] or list(leak.nodes(cst.Call, [line]))[:1]
    return [(source, source.statement_of(node)) for source, node in found]


def anchors_for(leaks: list[LeakContext]) -> list[CountedLine]:
    """Return the lines by which iterations can be counted, best first."""
    pairs = dict.fromkeys(pair for leak in leaks for pair in _candidates(leak))
    return [anchor_at(*pair) for pair in pairs if _runs_as_python(*pair)][:_MOST_COUNTERS]


def _neighbours(anchor: CountedLine) -> Iterator[CountedLine]:
    """Yield the anchor, then the rest of its block, nearest first, and so on outwards."""
    source, node = anchor.source, anchor.statement
    while _runs_as_python(source, node):
        block = source.block_of(node)
        distances = {other: abs(n - block.index(node)) for n, other in enumerate(block)}
        yield from (anchor_at(source, other) for other in sorted(block, key=distances.__getitem__))
        node = source.statement_of(source.parent(source.parent(node)))


def anchors_in_both(
    anchors: list[CountedLine], patched: Sources
) -> tuple[list[CountedLine], list[CountedLine]]:
    """Return matching anchors before and after the user's diff, on lines that it leaves alone."""
    # A line that the diff touches may run more or less often.
    before, after = [], []
    for anchor in anchors:
        if not (new := patched.find(anchor.source.path)):
            raise StanchError(f"with the diff, {anchor.source.path} cannot be parsed as Python")
        for old in _neighbours(anchor):
            lines, is_same = moved(old.source.content, new.content, old.line.line)
            same = [n for n in new.all(cst.BaseStatement) if is_same and new.line_of(n) in lines]
            if same:
                before.append(old)
                after.append(anchor_at(new, same[0]))
                break
    return before, after

"""Chooses the lines whose runs count as the job's iterations."""

from typing import NamedTuple

import libcst as cst

from stanch.diagnose.model import Line
from stanch.treat.leak_context import LeakContext
from stanch.treat.overlay import counting
from stanch.treat.patch import Edits
from stanch.treat.recipes.folding import repetitions
from stanch.treat.source import Source, last_name, names_in

_MOST_COUNTERS = 6
# The body of such a function does not run on every call.
_SKIPS_ITS_BODY = {"function", "jit", "pmap", "script", "compile", "njit", "cache", "lru_cache"}


class Anchor(NamedTuple):
    line: Line
    statement: cst.CSTNode
    edits: Edits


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
    if leak.finding.cause == "queue_backlog":  # its producer is meant to slow down
        sources = leak.files(leak.holder_name)
        calls = [(source, call) for source in sources for call in source.all(cst.Call)]
        taking = [(s, call) for s, call in calls if last_name(call) in ("get", "get_nowait")]
        found += [(s, call) for s, call in taking if leak.holder_name in names_in(call)]
    if leak.finding.cause == "graph_growth":  # the lines that build it are meant to run once
        found += [(s, call) for s, call in leak.nodes(cst.Call) if last_name(call) == "run"]
    if leak.finding.cause == "copy_on_write":  # its lines ran before the fork; reading copies
        items = [(s, item) for s in leak.files(leak.holder_name) for item in s.all(cst.Subscript)]
        found += [(s, item) for s, item in items if last_name(item) == leak.holder_name]
    found += [(each.source, each.loop) for each in repetitions(leak)]  # meant to become one call
    for line in leak.lines:
        statements = list(leak.nodes(cst.BaseSmallStatement, [line]))
        found += statements[:1] or list(leak.nodes(cst.Call, [line]))[:1]
    return [(source, source.statement_of(node)) for source, node in found]


def anchors_for(leaks: list[LeakContext]) -> list[Anchor]:
    """Best first. The nth adds to counter n."""
    anchors: list[Anchor] = []
    for source, node in dict.fromkeys(pair for leak in leaks for pair in _candidates(leak)):
        if _runs_as_python(source, node) and len(anchors) < _MOST_COUNTERS:
            number, scope = source.line_of(node), source.scope_of(node)
            function = scope.name.value if isinstance(scope, cst.FunctionDef) else "<module>"
            line = Line(source.path, number, "causes", function, source.text(number))
            anchors.append(Anchor(line, node, Edits(source).before(node, counting(len(anchors)))))
    return anchors

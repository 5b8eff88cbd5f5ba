"""Close pyplot's figures, and clear axes that are drawn on again and again."""

from collections.abc import Iterator

import libcst as cst

from stanch.treat.editing.patch import Edits, Patch
from stanch.treat.editing.source import Source, inside, last_name, names_in
from stanch.treat.leak_context import LeakContext

_MAKES_FIGURE = ("figure", "subplots", "subplot_mosaic")
_LEAVES = (cst.Return, cst.Yield, cst.Continue, cst.Break)
_DRAWS = {"plot", "imshow", "scatter", "bar", "hist", "pcolormesh", "contourf", "quiver", "matshow"}


def _loop_or_scope(source: Source, call: cst.Call) -> cst.CSTNode:
    return [*source.loops_around(call), source.scope_of(call)][0]


def _made(leak: LeakContext) -> tuple[Source, cst.Call] | None:
    """Find the call that makes the figure, on a blamed line or in the same function or loop.

    If a library makes the figure, as `frame.plot()` does, the first blamed call stands for that.
    """
    blamed = list(leak.nodes(cst.Call))
    nearby = [
        (source, other)
        for source, call in blamed
        for other in inside(_loop_or_scope(source, call), cst.Call)
    ]
    makers = [
        (source, call) for source, call in blamed + nearby if last_name(call) in _MAKES_FIGURE
    ]
    others = blamed[:1] if leak.holder_name == "figs" else []
    for source, call in makers + others:
        if source.loops_around(call) or source.scope_of(call) is not source.module:
            return source, call
    return None


def _last_use(source: Source, call: cst.Call, pyplot: str) -> tuple[cst.CSTNode, str] | None:
    """Return the figure's last use and its name, if the code saves it and is then done."""
    made, region = source.statement_of(call), _loop_or_scope(source, call)
    targets = [name for t in inside(made, cst.AssignTarget) for name in inside(t, cst.Name)]
    if any(inside(target, cst.Attribute) for target in inside(made, cst.AssignTarget)):
        return None
    names = {pyplot, *(name.value for name in targets)}
    block = source.block_of(made)
    uses = [part for part in block[block.index(made) :] if names_in(part) & names]
    later = [
        name
        for name in inside(region, cst.Name)
        if name.value in names and source.line_of(name) > source.line_of(made)
    ]
    is_within = all(any(above in uses for above in source.ancestors(name)) for name in later)
    is_saved = any(last_name(c) == "savefig" for use in uses for c in inside(use, cst.Call))
    if not is_within or not is_saved or any(inside(uses[-1], kind) for kind in _LEAVES):
        return None
    return uses[-1], targets[0].value if targets else ""


def close_figure(leak: LeakContext) -> Iterator[Patch]:
    if "Gcf.figs" not in (leak.finding.holder or "") or not (made := _made(leak)):
        return
    source, call = made
    edits = Edits(source)
    # A figure is full of cycles, and large for the few objects that the collector counts.
    pyplot, collect = edits.module("matplotlib.pyplot"), f"{edits.module('gc')}.collect()"
    effect = "Every other figure is closed when this one is made."
    if found := _last_use(source, call, pyplot):
        edits.after(found[0], f"{pyplot}.close({found[1]})\n{collect}")
        effect = "Code that goes on to use the current figure, as `plt.show` does, finds it gone."
    else:
        edits.before(call, f'{pyplot}.close("all")\n{collect}')
    yield Patch("close_figure", "Close each figure, and collect it.", effect, [edits])


def clear_axes(leak: LeakContext) -> Iterator[Patch]:
    calls = leak.nodes(cst.Call) if leak.holder_name in ("_children", "images", "lines") else ()
    for source, call in calls:
        if isinstance(call.func, cst.Attribute) and last_name(call) in _DRAWS:
            axes = source.code(call.func.value)
            first = next(
                other
                for other in inside(_loop_or_scope(source, call), cst.Call)
                if last_name(other) in _DRAWS and source.code(other.func).startswith(f"{axes}.")
            )
            effect = "What was drawn or set on the axes before, such as labels, is gone."
            edits = Edits(source).before(first, f"{axes}.cla()")
            yield Patch("clear_axes", "Clear the axes before drawing again.", effect, [edits])
            return

"""Patch what keeps its whole past without being a container: a chain of links, and `cycle`."""

from collections.abc import Iterator

import libcst as cst

from stanch.treat.editing.patch import Edits, Patch
from stanch.treat.leak_context import LeakContext


def cut_chain(leak: LeakContext) -> Iterator[Patch]:
    """Cut a chain such as a search tree's parents. One link stays, for code that looks back."""
    holder, store = leak.holder, leak.store
    if not (holder and holder.node.chain and store and store.replaces):
        return
    head, link = store.source.code(store.target), holder.node.label
    if link.startswith(".") and link[1:].isidentifier():
        code = f"if {head}{link} is not None:\n    {head}{link}{link} = None"
        effect = f"Code that follows `{link[1:]}` gets only one step back."
        edits = Edits(store.source).after(store.node, code)
        yield Patch("cut_chain", f"Cut the chain of `{link[1:]}` behind `{head}`.", effect, [edits])


def iterate_anew(leak: LeakContext) -> Iterator[Patch]:
    """Replace `itertools.cycle`, which saves every item of its first pass."""
    path = leak.holder.tree.lineage(leak.holder.node.key) if leak.holder else []
    for source in leak.files("cycle") if any(node.type == "cycle" for node in path) else ():
        edits = Edits(source)
        for call in source.all(cst.Call):
            if source.code(call.func) in ("cycle", "itertools.cycle") and len(call.args) == 1:
                tools, items = edits.module("itertools"), source.code(call.args[0].value)
                edits.rewrite(call, f"{tools}.chain.from_iterable({tools}.repeat({items}))")
        if edits.changes:
            effect = "Later passes read the data again, so a loader shuffles and augments anew."
            yield Patch("iterate_anew", "Iterate again, and save no items.", effect, [edits])
            return

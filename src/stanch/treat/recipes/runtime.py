"""Change how Python's collector and malloc behave, and nothing that the job computes."""

import ast
from collections.abc import Iterator

import libcst as cst

from stanch.treat.leak_context import LeakContext
from stanch.treat.patch import Edits, Patch
from stanch.treat.source import Source, inside

_M_MMAP_THRESHOLD = -3


def finalizer_doubt(leak: LeakContext) -> str | None:
    """Collecting is unseen, but for code that runs or a reference that dies when it happens."""
    if leak.project.unread:
        return f"{leak.unread_code} may depend on when objects are freed."
    for code in leak.project.files:
        finalizers = [f for f in code.all(ast.FunctionDef, "__del__") if f.name == "__del__"]
        weak = [c for c in code.all(ast.Call, "weakref") if "weakref." in code.dotted(c.func)]
        for node in (*finalizers, *weak):
            return f"{code.place(node)} depends on when objects are freed."
    return None


def _enable(leak: LeakContext) -> Iterator[Patch]:
    all_edits = [
        Edits(source).rewrite(call, "gc.enable()")
        for source in leak.files("gc.disable")
        for call in source.all(cst.Call)
        if source.code(call) == "gc.disable()"
    ]
    if all_edits:
        yield Patch(
            "enable_collector", "Leave the cycle collector on.", finalizer_doubt(leak), all_edits
        )


def run_collector(leak: LeakContext) -> Iterator[Patch]:
    cause = leak.finding.cause
    if cause == "cyclic_garbage":
        yield from _enable(leak)
    if leak.loop is None or cause not in ("cyclic_garbage", "refcount_leak"):
        return
    source, loop = leak.loop
    edits, first = Edits(source), inside(loop.body, cst.BaseStatement)[0]
    collect = f"{edits.module('gc')}.collect()"
    if cause == "refcount_leak":  # the usual advice, so it gets a fair trial
        yield Patch(
            "collect",
            "Collect cycles on every step.",
            finalizer_doubt(leak),
            [edits.before(first, collect)],
        )
        return
    edits.every(1, loop, collect, "collection")
    yield Patch("collect", "Collect cycles once a second.", finalizer_doubt(leak), [edits])


def mapping_large_blocks(source: Source) -> Edits:
    edits = Edits(source)
    call = f"{edits.module('ctypes')}.CDLL(None).mallopt({_M_MMAP_THRESHOLD}, 65536)"
    edits.opening.append(f"{call}  # glibc's M_MMAP_THRESHOLD")
    return edits


def set_allocator(leak: LeakContext) -> Iterator[Patch]:
    if leak.finding.cause == "fragmentation" and (source := next(leak.files(), None)):
        summary = "Have malloc map large blocks apart from its heap."
        yield Patch("mmap_threshold", summary, None, [mapping_large_blocks(source)])

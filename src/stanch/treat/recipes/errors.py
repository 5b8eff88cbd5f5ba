"""Keep an exception without its traceback, which holds every local of every frame in it."""

from collections.abc import Iterator

import libcst as cst

from stanch.treat.editing.patch import Edits, Patch
from stanch.treat.editing.source import inside
from stanch.treat.leak_context import LeakContext


def drop_traceback(leak: LeakContext) -> Iterator[Patch]:
    if leak.finding.cause != "container_growth" or not (store := leak.store):
        return
    source, edits = store.source, Edits(store.source)
    handlers = [up for up in source.ancestors(store.node) if isinstance(up, cst.ExceptHandler)]
    caught = {source.code(handler.name.name) for handler in handlers if handler.name}
    for name in inside(store.value, cst.Name):
        is_kept = isinstance(source.parent(name), cst.Element | cst.DictElement)
        if name.value in caught and (is_kept or name is store.value):
            edits.rewrite(name, "{it}.with_traceback(None)")
    if edits:
        effect = "If it is raised or logged later, it no longer tells where it came from."
        yield Patch("drop_traceback", "Keep the error without its traceback.", effect, [edits])

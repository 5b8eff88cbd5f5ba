"""End the leaks of worker processes without touching the code that allocates."""

from collections.abc import Iterator

import libcst as cst

from stanch.treat.editing.patch import Edits, Patch
from stanch.treat.editing.source import last_name, names_in
from stanch.treat.leak_context import LeakContext

_TASKS_A_WORKER = (20, 1)  # The second is for tasks so long that a trial sees few.
_PACKABLE = ("str", "bytes", "int", "float")  # NumPy would make strings of a mixed record.


def recycle(leak: LeakContext) -> Iterator[Patch]:
    """Replace a pool's workers at intervals, since leaked native memory ends with its process."""
    if leak.finding.cause not in ("native_leak", "refcount_leak") or leak.finding.process.main:
        return
    for source in leak.files("Pool"):
        pools = [call for call in source.all(cst.Call) if last_name(call.func) == "Pool"]
        pools = [call for call in pools if "maxtasksperchild" not in names_in(call)]
        for tasks in _TASKS_A_WORKER if pools else ():
            edits = Edits(source)
            for call in pools:
                edits.set_argument(call, "maxtasksperchild", tasks)
            summary = f"Replace each worker after {tasks} task{'s' * (tasks > 1)}."
            effect = "What a worker keeps between tasks, such as its random state, starts afresh."
            yield Patch("recycle_workers", summary, effect, [edits])


def pack(leak: LeakContext) -> Iterator[Patch]:
    """Turn a list into an array, whose one reference count lets forks keep sharing its pages."""
    if leak.finding.cause != "copy_on_write" or leak.item_type not in _PACKABLE:
        return
    for store in leak.stores_at(leak.blamed):
        loops = store.source.loops_around(store.node)
        if last_name(store.target) == leak.holder_name and (store.replaces or loops):
            edits, name = Edits(store.source), store.source.code(store.target)
            array = f"{edits.module('numpy')}.array"
            if loops:
                edits.after(loops[-1], f"{name} = {array}({name})")
            else:
                edits.rewrite(store.value, f"{array}({{it}})")
            effect = (
                "Its items become NumPy's and it cannot grow. Each string takes the room of the "
                "longest, and loses any zero bytes at its end."
            )
            yield Patch("pack", f"Keep `{leak.holder_name}` in one array.", effect, [edits])
            return

"""Change how Python's collector and malloc behave."""

import itertools
from collections.abc import Iterator

import libcst as cst

from stanch.treat.editing.patch import Edits, Patch
from stanch.treat.leak_context import LeakContext
from stanch.units import KB, MB, format_size

_M_MMAP_THRESHOLD = -3
_FINALIZERS = (
    "Collecting runs the finalizers of all that is in the cycles, and those may close files or "
    "delete temporary folders that the job still uses."
)


def _enable(leak: LeakContext) -> Iterator[Patch]:
    all_edits = [
        Edits(source).rewrite(call, "gc.enable()")
        for source in leak.files("gc.disable")
        for call in source.all(cst.Call)
        if source.code(call) == "gc.disable()"
    ]
    if all_edits:
        yield Patch("enable_collector", "Leave the cycle collector on.", _FINALIZERS, all_edits)


def run_collector(leak: LeakContext) -> Iterator[Patch]:
    if leak.finding.cause != "cyclic_garbage":
        return
    yield from _enable(leak)
    for source, body in leak.rounds[:1]:
        edits = Edits(source)
        edits.every(1, body, f"{edits.module('gc')}.collect()", "collection")
        yield Patch("collect", "Collect cycles once a second.", _FINALIZERS, [edits])


def mapping_large_blocks(leak: LeakContext, largest_hole: float = 0) -> Iterator[Patch]:
    """Yield mmap thresholds, highest first, since a low one can halve a loop's speed."""
    for source in itertools.islice(leak.files(), 1):
        for threshold in (MB, 64 * KB, 16 * KB)[largest_hole < MB :]:
            edits = Edits(source)
            call = f"{edits.module('ctypes')}.CDLL(None).mallopt({_M_MMAP_THRESHOLD}, {threshold})"
            edits.opening.append(f"{call}  # glibc's M_MMAP_THRESHOLD")
            summary = (
                f"Have malloc map blocks of {format_size(threshold)} or more apart from its heap."
            )
            grounds = "It changes only the addresses at which large blocks lie."
            yield Patch("mmap_threshold", summary, None, [edits], grounds)


def set_allocator(leak: LeakContext) -> Iterator[Patch]:
    yield from mapping_large_blocks(leak) if leak.finding.cause == "fragmentation" else ()

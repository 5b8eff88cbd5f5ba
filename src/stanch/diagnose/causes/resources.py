"""Words for a leak of threads, descriptors, processes, shared memory or shared pages."""

from collections import Counter

from stanch.diagnose.causes.lines import Lines, distinct
from stanch.diagnose.causes.words import Words
from stanch.diagnose.fit.life import Life
from stanch.diagnose.measure.growth import Growth
from stanch.diagnose.measure.holders import Holder
from stanch.diagnose.measure.snapshot_tree import SnapshotTree
from stanch.diagnose.model import Exhaustion
from stanch.diagnose.thresholds.reporting import FEWEST_SHARED_ITEMS
from stanch.recording.events import ObjectStore, SharedMemory
from stanch.units import format_size


def of_count(growth: Growth, life: Life, count: int, lines: Lines) -> Words:
    process, usage, holder = growth.series.process, growth.series.last, growth.holder
    limit = process.descriptor_limit if growth.kind == "descriptors" else process.thread_limit
    end = Exhaustion(growth.kind, limit, max(0, limit - count) / life.rate) if limit else None
    more = f"{life.rate * 60:,.0f} more"
    if growth.kind == "threads":
        return Words(
            "thread_leak",
            f"{more} threads a minute are started than end. Each keeps its stack and its "
            "variables alive.",
            "Tell each thread to stop and join it, or reuse one thread or pool.",
            [f"The process has {count:,} threads."],
            end,
            lines=distinct(lines.stack(usage.thread_site, "causes"), lines.of(growth)),
            holder=holder.heaviest_path if holder else None,
            holder_detail=f"in each of {holder.node.instances:,} threads" if holder else None,
        )
    if growth.kind == "descriptors":
        return Words(
            "fd_leak",
            f"{more} files or sockets a minute are opened than closed.",
            "Close each one when you are done with it, and remove it from whatever holds it.",
            [f"The process has {count:,} open descriptors."],
            end,
        )
    return Words(
        "process_leak",
        f"{more} child processes a minute are started than end.",
        "Close and join each worker, pool or environment when you are done with it, or reuse one.",
        [f"The job has {count:,} processes."],
        end,
        lines=lines.stack(usage.process_site, "causes"),
    )


def of_segments(growth: Growth, shared: SharedMemory, lines: Lines) -> Words:
    why = "Ever more shared-memory segments are kept mapped."
    advice = "Close and unlink each one. Clone a DataLoader's batch to keep it."
    if shared.unmapped >= shared.held / 2:
        why = (
            "Shared-memory segments are closed but not unlinked. They stay in /dev/shm, where no "
            "process's size shows them."
        )
        advice = "Call unlink() on each segment once its last reader is done."
    evidence = [f"The job has {shared.segments:,} segments."]
    made = lines.stack(shared.site, "allocates")
    return Words(
        "shared_memory_leak", why, advice, evidence, lines=distinct(lines.of(growth), made)
    )


def of_object_refs(growth: Growth, holder: Holder, store: ObjectStore, lines: Lines) -> Words:
    keeps, gains = holder.node.keeps, growth.gains()
    before, after = holder.states[0].node.object_refs, holder.node.object_refs
    return Words(
        "container_growth",
        "Each ObjectRef in it keeps an object in Ray's store, and nothing limits it. Once the "
        f"store's {format_size(store.capacity)} are full, Ray fills the disk.",
        "Drop each ObjectRef once you have its result, and keep only what you need of that.",
        [f"Its ObjectRefs went from {before:,} to {after:,}."],
        lines=lines.keeping(keeps, gains) if gains else lines.keeping_unsampled(keeps),
    )


def of_copies(growth: Growth, lines: Lines) -> Words:
    """Return words for copied pages, with the worker's largest collection as their holder."""
    found, holder, detail = [], None, None
    for tree in map(SnapshotTree, growth.series.snapshots[-1:]):
        long = [node for node in tree.nodes.values() if (node.length or 0) >= FEWEST_SHARED_ITEMS]
        node = max(long, key=lambda node: tree.whole_bytes(node.key), default=None)
        if node and tree.whole_bytes(node.key):
            sizes = sum((tree.own[each.key] for each in tree.below(node.key)), Counter[int]())
            found = distinct(lines.allocating(sizes) or lines.at(node.keeps[:1], "keeps"))
            holder, detail = tree.path(node.key), f"{node.type} of {node.length:,}"
    return Words(
        "copy_on_write",
        "Reading a Python object changes its reference count, so each forked worker slowly gets "
        "its own copy of the parent's data.",
        "Keep the data in a NumPy array, a tensor or an Arrow table, not in many Python objects.",
        ["The workers allocate nothing more, but share ever fewer pages."],
        lines=found,
        holder=holder,
        holder_detail=detail,
    )

"""Words for a leak that nothing in Python holds."""

from dataclasses import replace

from stanch.diagnose.causes.lines import Lines, distinct
from stanch.diagnose.causes.words import Words
from stanch.diagnose.measure.groups import orphan_behind
from stanch.diagnose.measure.growth import Growth
from stanch.diagnose.measure.natives import culprit_in, heaviest_stack, traced_run_of
from stanch.diagnose.measure.snapshot_tree import SnapshotTree
from stanch.diagnose.thresholds.growth import TELLING_SHARE
from stanch.recording.events import Owner, short_place
from stanch.units import format_duration, format_part, format_rate, format_size

_FOREIGN_CALL = "A C function called through ctypes or cffi"
_TRY_A_RELEASE = (
    "`stanch fix --releases` looks for a release without the leak, and "
    "`stanch report --markdown` is a bug report."
)


def of_garbage(growth: Growth) -> Words:
    snapshot = growth.series.snapshots[-1]
    types = f" ({', '.join(snapshot.garbage.types)})" if snapshot.garbage.types else ""
    reason, advice = "the collector is off", "Call gc.enable() or gc.collect()"
    if snapshot.collector_on:
        reason = "the collector counts objects, not bytes, so it rarely gets to them"
        advice = "Call gc.collect() now and then"
    freed = format_size(sum(snapshot.garbage.sites.values()))
    return Words(
        "cyclic_garbage",
        f"Unused objects{types} refer to each other in cycles, and {reason}.",
        f"{advice}, or break the cycle with a weakref.",
        proof=f"Collecting cycles in a snapshot of the job freed {freed}.",
    )


def of_tied(growth: Growth) -> Words:
    snapshot = growth.series.snapshots[-1]
    freed, when = format_size(sum(snapshot.untied.values())), format_duration(snapshot.time)
    return Words(
        "autograd_retention",
        "backward(create_graph=True) gives an input a .grad whose graph leads back to that input. "
        "The cycle lies in C++, where Python's collector cannot free it.",
        "Use torch.autograd.grad(..., create_graph=True), which stores no .grad. Or set the "
        "input's .grad to None once it has been used.",
        holder="the .grad of each input",
        proof=f"Setting those .grad to None in a snapshot at {when} freed {freed}.",
    )


def _of_call(growth: Growth, lines: Lines) -> Words | None:
    """Return words for the call that keeps a reference, if a traced run found one."""
    traced_run = traced_run_of(growth)
    call = traced_run.calls[0] if traced_run and traced_run.calls else None
    if call is None or call.count < 2:  # One object could have been caught in passing.
        return None
    return Words(
        "refcount_leak",
        f"The call at {short_place(call.place.file, call.place.line)} takes a reference to each "
        f"{call.type} that it is given, and does not give it back. Nothing in Python refers to "
        "them, so nothing can free them.",
        "The fault is in the library that this line calls. Do the same another way, or pass it "
        f"one object again and again. {_TRY_A_RELEASE}",
        orphan_type=call.type,
        lines=distinct(lines.at([call.place], "keeps"), lines.of(growth)),
        proof=f"When a snapshot ran on, {call.count} {call.type} objects each gained a reference "
        "across that line, and still had it once the job had let go of them.",
    )


def _orphan_type(growth: Growth) -> str:
    if growth.parts:
        return next(filter(None, (_orphan_type(p) for p in growth.parts if p.is_unheld)), "")
    return node.type if (node := orphan_behind(growth)) else ""


def of_orphans(growth: Growth, lines: Lines) -> Words:
    orphan = _orphan_type(growth)
    return _of_call(growth, lines) or Words(
        "refcount_leak",
        f"{orphan} objects pile up that nothing in Python refers to. Native code has taken a "
        "reference to each and not given it back.",
        "Suspect the library that this line calls, and then any that these objects are passed "
        f"to. {_TRY_A_RELEASE}",
        orphan_type=orphan,
    )


def _owned(words: Words, tree: SnapshotTree, owner: Owner, caller: str, amount: str) -> Words:
    when = f"in a snapshot at {format_duration(tree.time)} freed {amount} that this line had taken"
    if owner.key is None:
        return replace(
            words,
            cause="container_growth",
            holder=owner.expression,
            why=f"{caller} allocates memory for a cache that nothing limits. Each call of this "
            "line looks new to that cache.",
            proof=f"Emptying it {when}.",
            advice="Make the operation or function once, outside the loop, and call that.",
        )
    kind = tree.nodes[owner.key].type
    return replace(
        words,
        holder=tree.path(owner.key),
        holder_detail=kind,
        why=f"{caller} allocates memory that belongs to this {kind}. It is freed only along with "
        "that object, which is used again and again.",
        proof=f"Destroying it {when}.",
        advice=f"Make a new `{owner.expression}` each time, or now and then.",
    )


def _caller(growth: Growth) -> str:
    if culprit := culprit_in(heaviest_stack(growth)):
        return f"{culprit.function}, in {culprit.library},"
    is_foreign = growth.library.startswith(("libffi", "_ctypes", "_cffi"))
    return _FOREIGN_CALL if is_foreign else growth.library or "Native code"


def of_native(growth: Growth, trees: list[SnapshotTree], lines: Lines) -> Words:
    caller = _caller(growth)
    hint = "A native thread allocates it; the line is what Python was doing then."
    words = Words(
        "native_leak",
        f"{caller} allocates memory and does not free it. No Python object was found to hold it.",
        "Make the free, close or destroy call that belongs to this line, if there is one."
        + ("" if caller == _FOREIGN_CALL else f" {_TRY_A_RELEASE}"),
        ([hint] if growth.sites and growth.sites[0].native_thread else [])
        + [f"{format_rate(p.rate)} of it is in {p.holder.path}." for p in growth.parts if p.holder],
    )
    for tree in trees[::-1]:  # Any of them may have found the owner, as one can be cut short.
        unowned = sum(tree.unowned[site] for site in growth.gains())
        for owner in tree.snapshot.owners:
            freed = sum(owner.sites.get(site, 0) for site in growth.gains())
            if freed > unowned / 2 and owner.key in (None, *tree.nodes):
                return _owned(words, tree, owner, caller, format_part(freed, unowned))
    # Large buffers look unowned when none of their few small objects happens to be a sample.
    return _of_call(growth, lines) or words


def of_free_heap(growth: Growth, lasting: Growth | None, lines: Lines) -> Words:
    heap = next(s.heap for s in reversed(growth.series.snapshots) if s.heap)
    proof = f"malloc_trim in a snapshot of the job gave back {format_size(heap.trimmed)}."
    return Words(
        "fragmentation",
        "Small blocks that last are placed between large ones that are freed. malloc can neither "
        "reuse the holes nor give them back.",
        "Keep plain numbers (tensor.item()) or fill one preallocated array. Or run with "
        "MALLOC_MMAP_THRESHOLD_=65536, or with jemalloc.",
        [f"malloc holds {format_size(heap.free)} of free space."],
        lines=lines.of(lasting) if lasting else [],
        holder=lasting.holder.path if lasting and lasting.holder else None,
        holder_detail=lasting.holder.detail if lasting and lasting.holder else None,
        proof=proof if heap.trimmed >= TELLING_SHARE * heap.free else None,
    )

"""Python objects stay alive that no Python object refers to."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence

from stanch.diagnose.case import Case, ProcessCase
from stanch.diagnose.causes._calls import TRY_A_RELEASE, with_its_call
from stanch.diagnose.claims import Claim, Explanation, Postponement
from stanch.diagnose.growth import Growth, merged
from stanch.diagnose.thresholds import sampling, trends
from stanch.diagnose.trend import Trend, later_part
from stanch.recording.events import HolderNode, Snapshot

_SELF_CONTAINED = ("str", "bytes", "int", "float", "tuple")
# The walk sees all that these types refer to, so a library's unowned memory is not theirs.
_OWN_ONLY_PYTHONS_MEMORY = (
    *("dict", "list", "set", "frozenset", "deque", "OrderedDict", "defaultdict"),
    *("function", "method", "partial", "cell", "code", "frame", "generator", "ReferenceType"),
)


def _owner_of(case: Case, process: ProcessCase, buffers: Growth) -> HolderNode | None:
    """Return the node of orphans, made on the same lines, that may own these unowned buffers."""
    # Only a sampled orphan leads to its buffer, so the other orphans' buffers look unowned.
    gains = buffers.gains()
    lines = case.lines.innermost(gains)
    library = next((site.library for site, _ in case.lines.sites(gains)), "")
    is_pythons = not library or library.startswith(("python", "libpython"))
    cannot_own = _SELF_CONTAINED + (() if is_pythons else _OWN_ONLY_PYTHONS_MEMORY)
    for node in process.series.snapshots[-1].nodes:
        may_own = node.orphan and node.instances > 1 and node.type not in cannot_own
        if may_own and case.lines.innermost(Counter(node.sites)) & lines:
            return node
    return None


def _suspect(process: ProcessCase, growth: Growth) -> Iterator[Claim]:
    """Yield an undecided finding if samples show no trend yet, but Python's object count rises."""
    if growth.rate < trends.FLOOR or growth.gains().total() < growth.noise:
        return
    if process.blocks_confirm(growth.rate):
        yield Explanation(
            process=process,
            growth=growth,
            verdict="undecided",
            cause="unknown",
            why="Small objects that nothing in Python refers to seem to pile up. Free space "
            "in the process can hide that from its size for a while.",
            advice="Let the job run longer.",
        )


def _count_rises_since(snapshots: Sequence[Snapshot]) -> float:
    """Return the time since which Python's count of objects has risen at about its latest pace."""
    # Free space in pymalloc's pools hides a leak's first minute from the process's size.
    *earlier, last = snapshots
    paces = {s.time: (last.blocks - s.blocks) / (last.time - s.time) for s in earlier}
    latest = paces[earlier[-1].time]
    alike = (t for t, pace in paces.items() if abs(pace - latest) < sampling.LIKE_PACE * latest)
    return min(alike, default=math.inf)


def _by_size(process: ProcessCase, growth: Growth) -> Trend | None:
    """Return a trend from the process's size, if Python's count of objects keeps up with it.

    A few heavy samples can show half of the truth, or rise unevenly. The size is then the better
    measure, as far as the samples' error allows.
    """
    spans = [t for t in (process.size_trend, growth.trend) if t and not t.is_dying_away]
    if not spans or not growth.is_coarse:
        return None
    start = min(_count_rises_since(process.series.snapshots), *(span.start for span in spans))
    end = spans[0].end
    rise = growth.value_at(end) - growth.value_at(start)
    error = sampling.COARSE_RISE_IN_ERRORS * growth.noise
    rate = min(process.unexplained_since(later_part(start, end)), (rise + error) / (end - start))
    is_more = rate > (growth.trend.rate if growth.trend else trends.FLOOR)
    is_sure = rise >= error and process.blocks_confirm(rate)
    return Trend(rate, start, end) if is_more and is_sure else None


def _explain(case: Case, process: ProcessCase) -> Iterator[Claim]:
    orphans = [g for g in process.unclaimed if g.holder and g.holder.is_orphan]
    orphans.sort(key=lambda growth: -growth.rate)
    unowned = [g for g in process.unclaimed if g.kind == "unowned" and g.trend]
    owners = {growth: node for growth in unowned if (node := _owner_of(case, process, growth))}
    parts = [*owners, *orphans]
    if not parts:
        return
    growth = merged(parts)
    if not growth.trend and any(part.trend for part in parts):
        growth = max((part for part in parts if part.trend), key=lambda part: part.rate)
        growth = merged([growth])  # This drops the holder, since an orphan is not a real one.
    growth.trend = _by_size(process, growth) or growth.trend
    if not growth.trend:
        yield from _suspect(process, growth)
        return
    if not (process.size_confirms(growth.trend) or process.blocks_confirm(growth.rate)):
        return
    if not process.is_sure_without_holder(growth.trend):
        as_one = Growth(growth.series, "unexamined", growth.shares)
        yield Postponement(process=process, takes=parts, as_one=as_one)
        return
    roots = [g.holder.tree.lineage(g.holder.node.key)[0] for g in orphans if g.holder]
    orphan = [*owners.values(), *roots][0].type
    claim = Explanation(
        process=process,
        takes=parts,
        growth=growth,
        orphan_type=orphan,
        cause="refcount_leak",
        why=f"{orphan} objects pile up that nothing in Python refers "
        "to. Native code has taken a reference to each and not given it back.",
        advice="Suspect the library that this line calls, and then any that these objects are "
        f"passed to. {TRY_A_RELEASE}",
    )
    yield with_its_call(case, growth, claim)


def explain(case: Case) -> Iterator[Claim]:
    for process in case.processes:
        if process.is_fully_examined:
            yield from _explain(case, process)

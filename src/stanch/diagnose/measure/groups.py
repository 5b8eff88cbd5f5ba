"""Joins the parts of one thing, since one mistake can fill several holders and native memory too.

Each rule picks groups from the parts that the rules before it left.
"""

from collections import Counter
from collections.abc import Iterator
from itertools import pairwise

from stanch.diagnose.catalogue import libraries
from stanch.diagnose.measure.growth import Growth, Tally, merged
from stanch.diagnose.measure.holders import Comparison
from stanch.diagnose.measure.natives import RUNTIMES
from stanch.diagnose.thresholds import evidence
from stanch.diagnose.thresholds.growth import FEWEST_NEW, FLOOR, SNAPSHOTS_COMPARED, TOLERANCE
from stanch.recording import events

_COMMON_LIBRARIES = (*RUNTIMES, "_ctypes", "_cffi", "_multiarray")
_SELF_CONTAINED = ("str", "bytes", "int", "float", "tuple")
# The walk sees all that these types refer to, so a library's unowned memory is not theirs.
_OWN_ONLY_PYTHONS_MEMORY = (
    *("dict", "list", "set", "frozenset", "deque", "OrderedDict", "defaultdict"),
    *("function", "method", "partial", "cell", "code", "frame", "generator", "ReferenceType"),
)


def _comes_from(part: Growth, framework: str) -> bool:
    """Return whether the framework, or the interpreter on its behalf, holds this part."""
    marks = libraries.MARKS[framework]
    if part.holder and not part.holder.is_orphan:
        root = part.holder.tree.lineage(part.holder.node.key)[0].label
        is_theirs = any(mark in root for mark in marks) or not part.holder.ceiling
        return is_theirs and not part.holder.node.keeps
    library = part.library
    return not library or library.startswith(RUNTIMES) or any(mark in library for mark in marks)


def _with_helpers(own: list[Growth], others: list[Growth]) -> list[Growth]:
    """Return these parts, and those of the others that grow on the same lines."""
    places = set().union(*(part.places for part in own if part.life or part.rate >= FLOOR))
    return own + [part for part in others if part not in own and part.places & places]


def _tallies(comparison: Comparison) -> Iterator[Tally]:
    counts = [{c.id: c.count for c in tree.snapshot.counters} for tree in comparison.history]
    for counter in comparison.last.snapshot.counters:
        # A function is listed only once it has a few traces.
        history = [count[counter.id] for count in counts if counter.id in count]
        history = [0, *history] if len(history) == 1 and counter.kind == "traces" else history
        is_new = history[-SNAPSHOTS_COMPARED:][0] < history[-1]
        while history[1:] and history[-1] == history[-2]:
            history.pop()
        history = history[-SNAPSHOTS_COMPARED:]
        is_operation = counter.place and libraries.OPERATIONS in counter.place.file
        fewest = evidence.FEWEST_TRACES_OF_AN_OPERATION if is_operation else evidence.FEWEST_TRACES
        gain = history[-1] - history[0]
        is_steady = all(later > earlier for earlier, later in pairwise(history))
        is_steady &= gain >= FEWEST_NEW and counter.count >= fewest
        if counter.kind != "pool" and (is_steady or (is_new and counter.kind == "traces")):
            yield Tally(counter, gain, is_steady, comparison.last.path(counter.key))


def is_users(counter: events.Counter, growth: Growth) -> bool:
    sites = growth.series.recording.sites.values()
    files = {place.file for site in sites if site.in_user_code for place in site.stack}
    return counter.place is not None and counter.place.file in files


def _by_counter(parts: list[Growth], comparison: Comparison) -> Iterator[Growth]:
    """A framework's traces or operations lie in many holders, and in native memory."""

    def weight(tally: Tally) -> tuple[bool, bool, bool, int]:
        # A library's own functions are traced again whenever the user's function is.
        is_traces = tally.counter.kind == "traces"
        return tally.is_steady, is_traces, is_users(tally.counter, parts[0]), tally.gain

    for tally in sorted(_tallies(comparison), key=weight)[-1:]:
        own = [part for part in parts if _comes_from(part, tally.counter.framework)]
        if own:
            whole = merged(_with_helpers(own, [p for p in parts if not p.holder]), "compiled")
            whole.tally = tally
            before = {c.id: c.count for c in comparison.first.snapshot.counters}
            is_new = before.get(tally.counter.id, 0) < tally.counter.count
            # What grows on while the count stands still has another cause.
            if is_new or (whole.life and whole.life.has_stopped):
                yield whole


def _by_untying(parts: list[Growth], comparison: Comparison) -> Iterator[Growth]:
    def came_back(part: Growth) -> bool:
        freed = sum(
            n for site, n in part.gains().items() if site in comparison.last.snapshot.untied
        )
        return freed > part.gains().total() / 2

    if comparison.last.snapshot.untied and (
        own := [p for p in parts if p.is_unheld and came_back(p)]
    ):
        yield merged(own, "tied")


def has_growing_graph(part: Growth) -> bool:
    return bool(part.holder and part.holder.has_growing_graph)


def _by_graph(parts: list[Growth], _: Comparison) -> Iterator[Growth]:
    """An autograd graph is native, so what no release freed of it has no owner yet."""
    growing = [(p, p.holder) for p in parts if p.holder and has_growing_graph(p)]
    of_torch = [part for part in parts if _comes_from(part, "torch")] if growing else []
    unheld = [p for p in of_torch if p.is_unheld and not has_growing_graph(p)]
    native = _with_helpers(
        unheld, [p for p in of_torch if p.kind == "unexamined" and p.rate >= FLOOR]
    )
    # The deepest holder goes first, since a tensor or a list says more than the object around it.
    for part, holder in sorted(growing, key=lambda p: -len(p[1].tree.lineage(p[1].node.key))):
        around = {node.key for node in holder.tree.lineage(holder.node.key)[:-1]}
        is_inside = any(other.node.key in around and not p.life for p, other in growing)
        has_its_graph = part.life and holder.freed is not None and not is_inside
        whole = merged([part, *([] if has_its_graph else native)], "held", holder)
        if whole.life:
            native = [other for other in native if other not in whole.parts]
            yield whole


def _by_episode(parts: list[Growth], _: Comparison) -> Iterator[Growth]:
    """A library keeps the steps of one unfinished episode in many lists."""
    own = []
    for part, holder in ((p, p.holder) for p in parts if p.holder and not p.holder.ceiling):
        steps = [state.node.episode.steps for state in holder.states if state.node.episode]
        own += [part] if holder.node.episode and steps == sorted(steps) else []
    if own:
        yield merged(own, "held", max(own, key=lambda part: part.rate).holder)


def orphan_behind(part: Growth) -> events.HolderNode | None:
    """Return the root of a part's orphans, or of those that may own its unowned buffers."""
    if part.holder:
        return part.holder.tree.lineage(part.holder.node.key)[0]
    # Only a sampled orphan leads to its buffer, so the other orphans' buffers look unowned.
    known = part.series.recording.sites
    lines = {site.stack[0] for site in part.sites if site.stack}
    is_pythons = not part.library or part.library.startswith(("python", "libpython"))
    cannot_own = _SELF_CONTAINED + (() if is_pythons else _OWN_ONLY_PYTHONS_MEMORY)
    for node in part.series.snapshots[-1].nodes:
        may_own = node.orphan and node.instances > 1 and node.type not in cannot_own
        if may_own and any(lines & set(known[s].stack[:1]) for s in node.sites if s in known):
            return node
    return None


def _by_orphans(parts: list[Growth], _: Comparison) -> Iterator[Growth]:
    buffers = [p for p in parts if p.kind == "unowned" and p.life and orphan_behind(p)]
    orphans = sorted((part for part in parts if part.kind == "orphans"), key=lambda p: -p.rate)
    if own := buffers + orphans:
        whole, growing = merged(own, "orphans"), [part for part in own if part.life]
        yield merged(growing, "orphans") if growing and not whole.life else whole


def _are_one(part: Growth, lead: Growth) -> bool:
    # What the user's own line stores is a mistake of its own.
    keeps = [each.holder.node.keeps if each.holder else [] for each in (part, lead)]
    if keeps[0] != keeps[1] or not (part.sites and lead.sites):
        return False
    if (
        part.life
        and lead.life
        and (part.life.end < lead.life.lately or lead.life.end < part.life.lately)
    ):
        return False  # One of them was a warm-up.
    if part.holder and lead.holder:
        return part.sites[0].stack == lead.sites[0].stack
    is_one_library = part.library == lead.library and not lead.library.startswith(_COMMON_LIBRARIES)
    is_native = part.kind == lead.kind == "unowned"
    return bool(lead.places & set(part.sites[0].stack[:1])) or (is_native and is_one_library)


def _by_line(parts: list[Growth], _: Comparison) -> Iterator[Growth]:
    """One call can fill a library's own lists and its native memory."""
    left = [
        part
        for part in parts
        if part.life and part.kind in ("held", "orphans", "unowned")
        if not (part.holder and (part.holder.ceiling or has_growing_graph(part)))
    ]
    left.sort(key=lambda part: -part.rate)
    while left:
        own = left[:1]
        for lead in own:
            own += [part for part in left if part not in own and _are_one(part, lead)]
        left = [part for part in left if part not in own]
        # A holder says more than a line, unless it has only a small share of the growth.
        held = [part for part in own if part.holder]
        is_telling = sum(p.rate for p in held) >= TOLERANCE * sum(p.rate for p in own)
        lead = held[0] if held and is_telling else min(own, key=lambda p: bool(p.holder))
        if own[1:] and (whole := merged(own, lead.kind, lead.holder)).life:
            yield whole


RULES = (_by_counter, _by_untying, _by_graph, _by_episode, _by_orphans, _by_line)


def grouped(parts: list[Growth], comparison: Comparison | None) -> list[Growth]:
    parts = [p for p in parts if not (p.holder and p.holder.path.startswith(libraries.WEAK_TABLE))]
    for rule in RULES:
        for whole in list(rule(parts, comparison)) if comparison and parts else ():
            parts = [whole, *(part for part in parts if part not in whole.parts)]
    return parts


def all_gains(parts: list[Growth]) -> Counter[int]:
    return sum((part.gains() for part in parts), Counter[int]())

"""Finds a ceiling that was read from the job, and works out the size of what is full."""

import re

from stanch.diagnose.catalogue import libraries
from stanch.diagnose.fit.life import Life
from stanch.diagnose.judge.table import Limit
from stanch.diagnose.measure.before_attach import bytes_before_attach
from stanch.diagnose.measure.growth import Growth
from stanch.diagnose.measure.holders import Holder
from stanch.diagnose.measure.timeline import Timeline
from stanch.diagnose.model import Narrower
from stanch.diagnose.thresholds.growth import ERRORS, TELLING_SHARE, TOLERANCE
from stanch.diagnose.thresholds.reporting import SMALLEST_SHARE
from stanch.recording.events import Ceiling, ObjectStore, SharedMemory, short_place
from stanch.units import format_duration, format_size

_SOURCES = {
    "loop": "the loop",
    "source": "the end of what is read",
    "keys": "the range of the keys",
}


def _source(ceiling: Ceiling, setting: str | None) -> str:
    if ceiling.place:
        where = short_place(ceiling.place.file, ceiling.place.line)
        return f"{_SOURCES.get(ceiling.rule, 'the test')} at {where}"
    if ceiling.rule == "preallocated":
        size = f"its {setting}" if setting else "its allocated size"
        return f"{size}; pages take memory only once they are written"
    return "its fixed length" if ceiling.rule == "slots" else f"its {ceiling.rule}"


def _fixed_part(holder: Holder, size: float, margin: float) -> float:
    """Return what the holder would take with no items, such as an allocator's spare pages."""
    first, last = holder.states[0], holder.last
    share = first.length / max(1, last.length)
    if not holder.is_container or size != last.size or 1 - share < TELLING_SHARE:
        return 0
    fixed = (first.size - share * size) / (1 - share)
    return min(fixed, size) if fixed > margin else 0


def _narrower(holder: Holder, bound: float) -> Narrower | None:
    """Return the smaller type of number that would save most, if the saving is worthwhile."""
    nodes = holder.tree.below(holder.node.key) if holder.is_container else [holder.node]
    sizes = [sum(node.sites.values()) + node.untouched for node in nodes]
    saved: dict[tuple[str, str], float] = {}
    for node, size in zip(nodes, sizes, strict=True):
        if (found := node.narrower) and size:
            key = found.dtype, found.to
            saved[key] = saved.get(key, 0) + found.saved_share * size / sum(sizes)
    best = max(saved, key=saved.__getitem__, default=None)
    is_worth_it = best and saved[best] >= SMALLEST_SHARE
    return Narrower(*best, int(saved[best] * bound)) if best and is_worth_it else None


def held_by(growth: Growth) -> float:
    now = growth.total.values[-1] if growth.total else growth.values[-1]
    return max(0, float(now) + (0 if growth.total else bytes_before_attach(growth).size))


def of_holder(growth: Growth, holder: Holder, ceiling: Ceiling) -> Limit:
    walked, weighed, margin = holder.last.size, holder.last.weighed, ERRORS * growth.noise
    gained = growth.rate * max(0, float(growth.series.times[-1]) - holder.last.time)
    held = held_by(growth)
    if not growth.total:  # A site's further bytes may be another holder's.
        held = max(walked, min(held, walked + (1 + 2 * TOLERANCE) * gained))
    # Far more than the walk saw is native memory that it missed.
    then = walked if held <= 2 * walked + gained else held - gained
    # Samples yield to the weighed size, or the bound would magnify their error.
    then = weighed if weighed and then - weighed < margin and not growth.total else then
    fixed = _fixed_part(holder, then, margin)
    size = max(held, fixed + (then - fixed) * ceiling.limit / max(1e-9, ceiling.level))
    share, is_bytes = held / max(1, size), ceiling.rule in ("preallocated", "source")
    limit = format_size(ceiling.limit) if is_bytes else f"{ceiling.limit:,.0f}"
    return Limit(
        "known",
        f"It is filling up to a ceiling: {_source(ceiling, holder.node.setting)}.",
        "If it does not fit, lower its capacity or store smaller items.",
        held=held,
        size=size,
        capacity=None if is_bytes else round(ceiling.limit),
        detail=f"{holder.node.type}, {share:.{share < 0.01:d}%} of {limit}",
        narrower=_narrower(holder, size),
    )


def of_pages(memory: ObjectStore | SharedMemory) -> Limit:
    """Return the ceiling of memory of a fixed size, which counts once its pages are written."""
    holder = "shared memory"
    why = "The segments have a fixed size, and take memory as they are written."
    advice = "If they do not fit, make them smaller."
    if isinstance(memory, ObjectStore):
        holder, advice = "Ray's object store", "If it does not fit, lower object_store_memory."
        why = (
            "It has a fixed size, and takes memory as it is written. Whether its objects are ever "
            "released cannot be seen; if not, Ray will spill them to disk."
        )
    if memory.held >= memory.capacity:
        return Limit("too slight")
    detail = f"{memory.held / memory.capacity:.0%} written"
    held, size = memory.held, memory.capacity
    return Limit("known", why, advice, held=held, size=size, holder=holder, detail=detail)


def of_model(growth: Growth, life: Life) -> Limit | None:
    """Return the ceiling of a model in native memory, which grows until its last round."""
    series = growth.series
    inventories = series.recording.inventories.get(series.process.id, [])
    seen = [
        (i.time, p) for i in inventories for p in i.progress if p.name == libraries.BOOSTING_LOOP
    ]
    if len(seen) < 2 or growth.holder or not growth.library.startswith(libraries.BOOSTERS):
        return None
    (before, first), (then, last) = seen[-2:]
    if last.done <= first.done or not last.total:
        return None
    pace, since = (last.done - first.done) / (then - before), series.times[-1] - then
    if last.done / pace + since < (1 - 2 * TOLERANCE) * life.seconds:
        return None  # Earlier trainings left that growth behind.
    left, held = max(0, (last.total - last.done) / pace - since), held_by(growth)
    return Limit(
        "known",
        f"It gains trees in each round, up to its {last.total:,.0f} rounds.",
        "If it does not fit, use fewer rounds or shallower trees.",
        held=held,
        size=held + growth.rate * left,
        capacity=int(last.total),
        holder="the model's trees",
    )


def of_worker(growth: Growth, timeline: Timeline) -> Limit | None:
    """Return the ceiling of a worker that is replaced in turn, as a loader's are in each epoch."""
    series, info = growth.series, growth.series.process
    alike = {
        other.id: other
        for other in timeline.recording.processes.values()
        if (other.parent, other.name) == (info.parent, info.name) and other.started < info.started
    }
    ends = {key: r for r in timeline.readings for key in r.processes if key in alike}
    earlier = [
        (end.time - alike[key].started, end.processes[key].anonymous)
        for key, end in ends.items()
        # One that ended near the limit may have been killed.
        if end.time <= info.started and end.limit.room > TOLERANCE * end.limit.size
    ]
    if info.main or not earlier:
        return None
    seconds, size = map(max, zip(*earlier, strict=True))
    age, now, held = series.times[-1] - info.started, series.last.anonymous, held_by(growth)
    if max(age / max(1, seconds), now / max(1, size)) > 1 + TOLERANCE:
        return None
    return Limit(
        "known",
        f"It ends with its worker. Earlier ones were replaced within {format_duration(seconds)}.",
        "If it does not fit, keep less in each worker, or use fewer.",
        held=held,
        size=held + max(0, size - now),
    )


def is_reached(growth: Growth, limit: Limit) -> bool:
    """Return whether growth that has stopped is at its end, and is not a buffer in a pause."""
    ceiling = growth.holder.ceiling if growth.holder else None
    if limit.is_intended:
        return False
    if ceiling is None or ceiling.rule in ("loop", "source"):
        return True
    return (limit.held or 0) >= (1 - TOLERANCE) * (limit.size or 0)


def as_intended(growth: Growth) -> Limit | None:
    """Return the ceiling that the user has declared for a holder, unless it has been passed."""
    path = growth.holder.path if growth.holder else growth.tally.path if growth.tally else ""
    for intent in growth.series.recording.intents.values():
        if not re.search(rf"(?<!\w){re.escape(intent.holder)}(?!\w)", path):
            continue
        held, size = held_by(growth), intent.size
        if size is None or held <= size:
            up_to = f", up to {format_size(size)}" if size else ""
            why = f"You have declared its growth intended{up_to}."
            advice = "If it does not fit, keep less in it."
            return Limit("known", why, advice, held=held, size=size, is_intended=True)
    return None

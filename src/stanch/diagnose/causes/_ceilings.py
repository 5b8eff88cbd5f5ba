"""Helps the causes whose growth can turn out to be a buffer filling."""

from stanch.diagnose.case import ProcessCase
from stanch.diagnose.claims import Explanation
from stanch.diagnose.growth import Growth
from stanch.diagnose.holders import Holder
from stanch.diagnose.model import Line, Narrower
from stanch.diagnose.thresholds import ceilings
from stanch.recording.events import Ceiling, ObjectStore, SharedMemory, short_place
from stanch.units import format_size


def _source(ceiling: Ceiling, setting: str | None) -> str:
    if ceiling.place:
        what = "loop" if ceiling.rule == "loop" else "test"
        return f"the {what} at {short_place(ceiling.place.file, ceiling.place.line)}"
    if ceiling.rule == "preallocated":
        size = f"its {setting}" if setting else "its allocated size"
        return f"{size}; pages take memory only once they are written"
    return "its fixed length" if ceiling.rule == "slots" else f"its {ceiling.rule}"


def _size_at_snapshot(holder: Holder, held: float, gained: float, noise: float) -> float:
    walked, weighed = holder.last.size, holder.last.weighed
    size = walked if held <= ceilings.UNSEEN_IN_WALKED * walked + gained else held - gained
    return weighed if weighed and size - weighed < ceilings.AGREEMENT_IN_ERRORS * noise else size


def _fixed_part(holder: Holder, size: float, noise: float) -> float:
    """Return what the holder would take with no items, such as an allocator's spare pages."""
    first, last = holder.states[0], holder.last
    if not holder.is_container or size != last.size:
        return 0
    share = first.length / last.length
    if share > ceilings.MOST_SHARE_TO_COMPARE:
        return 0
    fixed = (first.size - share * size) / (1 - share)
    return min(fixed, size) if fixed > ceilings.AGREEMENT_IN_ERRORS * noise else 0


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
    is_worth_it = best and saved[best] >= ceilings.LEAST_SAVING
    return Narrower(*best, int(saved[best] * bound)) if best and is_worth_it else None


def filling_up(
    process: ProcessCase, growth: Growth, held: float, rate: float, age: float, noise: float = 0
) -> Explanation:
    """Explain the growth of a holder that has a ceiling as a buffer that is filling.

    `held` is its size now, `age` the age of its last snapshot, and `noise` its standard error.
    """
    holder = growth.holder
    assert holder is not None and holder.ceiling is not None
    ceiling, then = holder.ceiling, _size_at_snapshot(holder, held, rate * age, noise)
    fixed = _fixed_part(holder, then, noise)
    bound = max(held, fixed + (then - fixed) * ceiling.limit / max(1e-9, ceiling.level))
    share = held / max(1, bound)
    is_bytes = ceiling.rule == "preallocated"
    limit = format_size(ceiling.limit) if is_bytes else f"{ceiling.limit:,.0f}"
    return Explanation(
        process=process,
        takes=[growth],
        growth=growth,
        verdict="bounded",
        cause="buffer_filling",
        bytes_per_second=rate,
        held_bytes=int(held),
        bound_bytes=int(bound),
        capacity=None if is_bytes else round(ceiling.limit),
        narrower=_narrower(holder, bound),
        seconds_until_full=(bound - held) / rate if rate else None,
        holder_detail=f"{holder.node.type}, {share:.{share < 0.01:d}%} of {limit}",
        why=f"It is filling up to a ceiling: {_source(ceiling, holder.node.setting)}.",
        advice="If it does not fit, lower its capacity or store smaller items.",
    )


def being_written(
    process: ProcessCase,
    memory: ObjectStore | SharedMemory,
    rate: float,
    *,
    holder: str,
    lines: list[Line],
    why: str,
    advice: str,
) -> Explanation:
    """Explain the growth of memory of a fixed size, which counts once its pages are written."""
    return Explanation(
        process=process,
        verdict="bounded",
        cause="buffer_filling",
        bytes_per_second=rate,
        lines=lines,
        holder=holder,
        holder_detail=f"{memory.held / memory.capacity:.0%} written",
        is_shared=True,
        held_bytes=memory.held,
        bound_bytes=memory.capacity,
        seconds_until_full=(memory.capacity - memory.held) / rate,
        why=why,
        advice=advice,
    )

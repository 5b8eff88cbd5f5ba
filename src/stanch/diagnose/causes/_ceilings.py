"""Shared by the causes that can turn out to be a buffer filling."""

from pathlib import Path
from typing import Any

from stanch.diagnose.holders import Holder
from stanch.recording.events import Ceiling
from stanch.units import format_size


def _source(ceiling: Ceiling, setting: str | None) -> str:
    if ceiling.place:
        what = "loop" if ceiling.rule == "loop" else "test"
        return f"the {what} at {Path(ceiling.place.file).name}:{ceiling.place.line}"
    if ceiling.rule == "preallocated":
        size = f"its {setting}" if setting else "its allocated size"
        return f"{size}; pages take memory only once they are written"
    return "its fixed length" if ceiling.rule == "slots" else f"its {ceiling.rule}"


def ceiling_fields(
    holder: Holder, held: float, rate: float, age: float, noise: float = 0
) -> dict[str, Any]:
    """`held` is its size now, and `age` the seconds since the last snapshot.

    `noise` is the standard error of its samples.
    """
    ceiling = holder.ceiling
    assert ceiling is not None
    then = holder.last.size if held <= 2 * holder.last.size + rate * age else held - rate * age
    if holder.last.weighed and then - holder.last.weighed < 3 * noise:
        then = holder.last.weighed  # the samples agree with it, and it has no error to scale up
    bound = max(held, then * ceiling.limit / max(1e-9, ceiling.level))
    share = held / max(1, bound)
    is_bytes = ceiling.rule == "preallocated"
    limit = format_size(ceiling.limit) if is_bytes else f"{ceiling.limit:,.0f}"
    return {
        "verdict": "bounded",
        "cause": "buffer_filling",
        "bound_bytes": int(bound),
        "seconds_until_full": (bound - held) / rate if rate else None,
        "holder_detail": f"{holder.node.type}, {share:.{share < 0.01:d}%} of {limit}",
        "why": f"It is filling up to a ceiling: {_source(ceiling, holder.node.setting)}.",
        "advice": "If it does not fit, lower its capacity or store smaller items.",
    }


def being_written(held: int, capacity: int, rate: float) -> dict[str, Any]:
    """For memory of a fixed size, which counts once its pages are written."""
    return {
        "verdict": "bounded",
        "cause": "buffer_filling",
        "bytes_per_second": rate,
        "holder_detail": f"{held / capacity:.0%} written",
        "held_bytes": held,
        "bound_bytes": capacity,
        "seconds_until_full": (capacity - held) / rate,
    }

"""Gives the arrays of one buffer one time to fill: they fill together, but estimates differ."""

from itertools import groupby

from stanch.diagnose.model import Finding
from stanch.diagnose.thresholds.growth import TOLERANCE


def _share(buffer: Finding) -> float:
    return buffer.held_bytes / max(1, buffer.bound_bytes or 0)


def _are_in_step(first: Finding, other: Finding) -> bool:
    sooner, later = sorted(buffer.seconds_until_full or 0 for buffer in (first, other))
    is_as_full = abs(_share(other) - _share(first)) <= TOLERANCE * _share(first)
    return is_as_full and later <= 2 * sooner


def _owner(buffer: Finding) -> tuple[int, str, str]:
    """Identify the object that has this buffer as an attribute or item, or a local's function."""
    path = buffer.holder or ""
    end = max(map(path.rfind, (".", "[", " ")))
    return buffer.process.pid, buffer.pool, path[: max(0, end)]


def unify_fill_times(findings: list[Finding]) -> None:
    buffers = [f for f in findings if f.bound_bytes and f.holder and f.bytes_per_second]
    for _, group in groupby(sorted(buffers, key=_owner), _owner):
        rest = sorted(group, key=lambda buffer: -buffer.held_bytes)
        while rest:
            alike = [rest[0], *(other for other in rest[1:] if _are_in_step(rest[0], other))]
            rest = [buffer for buffer in rest if not any(buffer is each for each in alike)]
            rooms = [max(1, (buffer.bound_bytes or 0) - buffer.held_bytes) for buffer in alike]
            seconds = sum(rooms) / sum(buffer.bytes_per_second for buffer in alike)
            for buffer, room in zip(alike, rooms, strict=True) if alike[1:] else ():
                buffer.seconds_until_full = seconds
                buffer.bytes_per_second = room / seconds

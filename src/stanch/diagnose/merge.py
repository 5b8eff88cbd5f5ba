"""Merges the findings of workers that share one leak, across machines and devices too."""

import os

from msgspec.structs import replace

from stanch.diagnose.model import GRAVEST_FIRST, Finding, Line
from stanch.diagnose.pools import is_device
from stanch.recording.events import CELL


def _where(line: Line) -> tuple[str, int]:
    """Identify a line by its file's base name, since machines may differ in their folders."""
    # A notebook's cell keeps its whole path, since each kernel has its own cells.
    name = os.path.basename(line.file)
    return line.file if name.startswith(CELL) else name, line.line


def _absorb(first: Finding, other: Finding) -> None:
    if first.process != other.process:
        first.process_count += other.process_count
    first.hosts = sorted({*first.hosts, *other.hosts})
    first.ranks = sorted({*first.ranks, *other.ranks})
    pools = {first.pool, other.pool, *first.pools, *other.pools}
    first.pools = sorted(pools) if len(pools) > 1 else []
    first.bytes_per_second += other.bytes_per_second
    if first.rate_range and other.rate_range:
        (low, high), (more_low, more_high) = first.rate_range, other.rate_range
        first.rate_range = low + more_low, high + more_high
    first.is_paused &= other.is_paused
    first.held_bytes += other.held_bytes
    if first.bound_bytes is not None:
        first.bound_bytes += other.bound_bytes or 0
        if first.narrower and other.narrower:
            saved = first.narrower.saved_bytes + other.narrower.saved_bytes
            first.narrower = replace(first.narrower, saved_bytes=saved)
        room = first.bound_bytes - first.held_bytes
        first.seconds_until_full = room / max(1, first.bytes_per_second)


def _same_leak(leak: Finding, other: Finding) -> bool:
    """Return whether another worker grows at a line of the leak, and only lacks snapshots."""
    are_workers = not leak.process.main and not other.process.main and leak.process != other.process
    is_unexamined = other.cause == "unknown" and other.holder is None
    places = set(map(_where, leak.lines))
    is_there = any(_where(at) in places for at in other.lines[:1])
    is_there &= is_device(leak.pool) == is_device(other.pool)
    return leak.verdict == "leak" and are_workers and is_unexamined and is_there


def _absorb_its_holes(
    leak: Finding, other: Finding, lack: float, merged: dict[object, Finding]
) -> None:
    """Add to a leak the unknown growth of other workers that may be free heap trapped by it."""
    # Only a snapshot shows trapped heap. `lack` is the rate that it would add for those workers.
    for key, rest in list(merged.items()):
        is_bare = rest.cause == "unknown" and not rest.lines and not rest.process.main
        is_of_them = is_bare and (rest.process == other.process or other.process_count > 1)
        if is_of_them and rest.bytes_per_second < 2 * lack:
            leak.bytes_per_second += merged.pop(key).bytes_per_second


def merge_workers(findings: list[Finding]) -> list[Finding]:
    merged: dict[object, Finding] = {}
    # Each entry has a leak, another worker's finding of it, and by how much that one is slower.
    slower: list[tuple[Finding, Finding, float]] = []

    def join(first: Finding, other: Finding) -> None:
        lack = first.bytes_per_second / first.process_count * other.process_count
        if first.verdict == "leak" and first.process != other.process:
            slower.append((first, other, lack - other.bytes_per_second))
        _absorb(first, other)

    for finding in sorted(findings, key=lambda finding: -finding.bytes_per_second):
        line = [_where(line) for line in finding.lines[:1]]
        what = (finding.verdict, finding.cause, is_device(finding.pool), finding.holder)
        key = (*what, finding.process.main, *line)
        if key in merged:
            join(merged[key], finding)
        else:
            merged[key] = replace(finding)
    for own_key, other in list(merged.items()):
        if leak := next((each for each in merged.values() if _same_leak(each, other)), None):
            join(leak, merged.pop(own_key))
    for leak, other, lack in slower:
        _absorb_its_holes(leak, other, lack, merged)
    return sorted(
        merged.values(), key=lambda f: (GRAVEST_FIRST.index(f.verdict), -f.bytes_per_second)
    )

"""Chooses the processes that deserve a snapshot although they do not grow."""

import threading
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from stanch.diagnose.composition import nearest_reading
from stanch.diagnose.model import Diagnosis
from stanch.diagnose.thresholds.peaks import LARGE_JOB
from stanch.recording.events import Process, Usage
from stanch.recording.recording import Recording

_YOUNGEST_SECONDS = 15  # A younger process is still building what it will hold.
_LEVEL_READINGS, _LEVEL_SHARE = 8, 0.2
_LEAST_SHARE = 0.1  # The processes of one name must together hold this share of the job.
_OUTDATED_RATIO = 1.3
_FOR_A_PACE = 3
_TRIES_FOR_AN_ORDER = 3  # After this many tries, a note gives the reason for the failures.


@dataclass
class Order:
    """A user's request for an inventory."""

    time: float
    tries: int = 0
    done: threading.Event = field(default_factory=threading.Event)

    def is_over(self, recording: Recording, key: int) -> bool:
        is_met = any(taken.time >= self.time for taken in recording.inventories.get(key, []))
        return is_met or self.tries >= _TRIES_FOR_AN_ORDER


def _kind_of(process: Process) -> object:
    """Return a key for processes that one inventory can stand for. Each kernel has its own key."""
    return process.id if process.is_kernel else (process.name, process.main)


def _own(usage: Usage) -> int:
    return max(0, usage.share - usage.imports)


def _is_outdated(recording: Recording, key: int, usage: Usage) -> bool:
    taken = recording.inventories.get(key)
    refusal = recording.requests.get((key, "refused"))
    # A refused allocation ends the pass that held the memory, so the holders have changed since.
    if not taken or (refusal and refusal.time > taken[-1].time):
        return True
    then = nearest_reading(recording, taken[-1].time)
    earlier = then.processes.get(key) if then else None
    return earlier is None or usage.anonymous > _OUTDATED_RATIO * earlier.anonymous


def _lowest_lately(recording: Recording, key: int) -> Usage | None:
    """Return the lowest recent usage, which leaves out temporaries, or None if it is rising."""
    usages = [r.processes[key] for r in recording.readings[-_LEVEL_READINGS:] if key in r.processes]
    if len(usages) < _LEVEL_READINGS:
        return None
    halves = usages[: _LEVEL_READINGS // 2], usages[_LEVEL_READINGS // 2 :]
    before, after = (min(half, key=lambda usage: usage.anonymous) for half in halves)
    return after if after.anonymous < (1 + _LEVEL_SHARE) * before.anonymous else None


def _large(recording: Recording) -> Iterator[int]:
    """Yield one process of each large and level kind, if its inventory is missing or outdated."""
    last = recording.readings[-1]
    by_kind: Counter[object] = Counter()
    first: dict[object, int] = {}
    for key, usage in last.processes.items():
        process = recording.processes[key]
        by_kind[_kind_of(process)] += _own(usage)
        if last.time > process.started + _YOUNGEST_SECONDS:
            first.setdefault(_kind_of(process), key)
    for kind, key in first.items() if by_kind.total() >= LARGE_JOB else ():
        is_large = by_kind[kind] >= _LEAST_SHARE * by_kind.total()
        lowest = _lowest_lately(recording, key) if is_large else None
        if lowest and _is_outdated(recording, key, lowest):
            yield key


def without_inventory(recording: Recording) -> list[int]:
    """In an attached job, return the largest process of each kind that has no inventory yet."""
    largest: dict[object, int] = {}
    last = recording.readings[-1].processes if recording.readings else {}
    for key in sorted(last, key=lambda key: -last[key].share):
        process = recording.processes[key]
        if process.earlier_seconds and not process.blind:
            largest.setdefault(_kind_of(process), key)
    weighed = {_kind_of(p) for p in recording.processes.values() if p.id in recording.inventories}
    return [key for kind, key in largest.items() if kind not in weighed]


def inventories_wanted(recording: Recording, diagnosis: Diagnosis) -> Iterator[int]:
    """Yield the large processes, for their holders, and the main one, for its loop's progress.

    The progress is wanted only if the job grows.
    """
    for pool in recording.pools():
        yield from _large(pool)
    if diagnosis.verdict in ("leak", "bounded"):
        for key in recording.readings[-1].processes:
            taken = recording.inventories.get(key, [])
            is_readable = all(p.total for inventory in taken[-1:] for p in inventory.progress[:1])
            has_loop = not taken or (taken[-1].progress and is_readable)
            if recording.processes[key].main and has_loop and len(taken) < _FOR_A_PACE:
                yield key

"""Measures how fast a process takes steps, from a counter of its own that the snapshots read."""

import re
from itertools import pairwise
from typing import NamedTuple

from stanch.diagnose.fit.life import Life
from stanch.diagnose.thresholds.growth import LEAST_EVEN, SNAPSHOTS_COMPARED
from stanch.diagnose.thresholds.reporting import FEWEST_STEPS
from stanch.recording.events import Snapshot

_BEST_NAMES_FIRST = ("step", "iter|update|batch|frame", "episode|epoch|round")
_EPOCHS = 2


class Pace(NamedTuple):
    counter: str
    steps_per_second: float
    slowing: float  # This is its last pace over its first.


def _rank(name: str) -> int:
    word = name.rpartition(" ")[2].lower()
    ranks = (rank for rank, pattern in enumerate(_BEST_NAMES_FIRST) if re.search(pattern, word))
    return next(ranks, len(_BEST_NAMES_FIRST))


def _epoch_counter(life: Life, snapshots: list[Snapshot]) -> str | None:
    """Return the name of an epoch counter that goes up by one with each jump, or None."""
    snapshots = [s for s in snapshots if s.steps and life.cycle_seconds and s.time > life.rests[0]]
    if not snapshots:
        return None
    first, last = snapshots[0], snapshots[-1]
    count = sum(first.time < time < last.time for time in {*life.rests, life.end})
    names = (name for name, value in last.steps.items() if first.steps.get(name) == value - count)
    return min((name for name in names if _rank(name) == _EPOCHS), default=None) if count else None


def pace_of(snapshots: list[Snapshot]) -> Pace | None:
    """Return the pace of the best step counter. One that rises unevenly is passed over."""
    # The counter of an inner loop starts afresh, and so rises unevenly.
    snapshots = [snapshot for snapshot in snapshots if snapshot.steps][-SNAPSHOTS_COMPARED:]
    paces = []
    for name in snapshots[-1].steps if len(snapshots) > 1 else ():
        points = [(s.time, s.steps[name]) for s in snapshots if name in s.steps]
        rates = [(b[1] - a[1]) / (b[0] - a[0]) for a, b in pairwise(points)]
        gain = points[-1][1] - points[0][1]
        is_even = len(rates) > 1 and min(rates) > LEAST_EVEN * max(rates)
        if is_even and gain >= FEWEST_STEPS:
            paces.append(Pace(name, gain / (points[-1][0] - points[0][0]), rates[-1] / rates[0]))
    return min(paces, key=lambda p: (_rank(p.counter), -p.steps_per_second), default=None)


def slowing_of_work(snapshots: list[Snapshot]) -> float:
    """Return the share of its earlier pace at which the job works, or 1 if that is unknown."""
    pace = pace_of(snapshots)
    return min(1, pace.slowing) ** 2 if pace else 1


def by_step(rate: float, life: Life, snapshots: list[Snapshot]) -> tuple[float | None, str | None]:
    """Return the bytes that a growth gains in one step of the job, and the step's counter."""
    if counter := _epoch_counter(life, snapshots):
        return rate * life.cycle_seconds, counter
    pace = pace_of([s for s in snapshots if s.time <= life.end or not life.has_stopped])
    return (rate / pace.steps_per_second, pace.counter) if pace else (None, None)

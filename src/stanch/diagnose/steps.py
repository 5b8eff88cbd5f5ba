"""How fast a process takes steps, from a counter of its own that the snapshots read."""

import re
from itertools import pairwise
from typing import NamedTuple

from stanch.diagnose.thresholds import reporting
from stanch.diagnose.thresholds.containers import SNAPSHOTS_COMPARED
from stanch.recording.events import Snapshot

_BEST_NAMES_FIRST = ("step", "iter|update|batch|frame", "episode|epoch|round")


class Pace(NamedTuple):
    counter: str
    steps_per_second: float


def _rank(name: str) -> int:
    word = name.rpartition(" ")[2].lower()
    ranks = (rank for rank, pattern in enumerate(_BEST_NAMES_FIRST) if re.search(pattern, word))
    return next(ranks, len(_BEST_NAMES_FIRST))


def pace_of(snapshots: list[Snapshot]) -> Pace | None:
    """A counter that starts afresh, as in an inner loop, rises unevenly and is passed over."""
    snapshots = [snapshot for snapshot in snapshots if snapshot.steps][-SNAPSHOTS_COMPARED:]
    paces = []
    for name in snapshots[-1].steps if len(snapshots) > 1 else ():
        points = [(s.time, s.steps[name]) for s in snapshots if name in s.steps]
        rates = [(b[1] - a[1]) / (b[0] - a[0]) for a, b in pairwise(points)]
        gain = points[-1][1] - points[0][1]
        is_even = len(rates) > 1 and min(rates) > reporting.EVEN_STEPS * max(rates)
        if is_even and gain >= reporting.FEWEST_STEPS:
            paces.append(Pace(name, gain / (points[-1][0] - points[0][0])))
    return min(paces, key=lambda p: (_rank(p.counter), -p.steps_per_second), default=None)

"""Measures how fast a process takes steps, from a counter of its own that the snapshots read."""

import re
from itertools import pairwise
from typing import NamedTuple

from stanch.diagnose.growth import Growth
from stanch.diagnose.staircase import Staircase
from stanch.diagnose.thresholds import reporting, sampling
from stanch.diagnose.thresholds.containers import SNAPSHOTS_COMPARED
from stanch.recording.events import Snapshot

_BEST_NAMES_FIRST = ("step", "iter|update|batch|frame", "episode|epoch|round")
_EPOCHS = 2


class Pace(NamedTuple):
    counter: str
    steps_per_second: float
    start: float
    end: float

    def bytes_per_step(self, rate: float, growth: Growth | None) -> float:
        """Convert a rate to bytes per step, allowing for a job that has changed its speed.

        The holder's gain in the counted steps is noisier, so it is used only if it clearly differs.
        """
        if growth and growth.holder and (usual := growth.rate * (self.end - self.start)):
            # What only a release finds differs from one snapshot to the next.
            whole = [s for s in growth.holder.states if s.size - s.walked <= growth.noise]
            sizes = [state.size for state in whole if state.time in (self.start, self.end)]
            gain = sizes[1] - sizes[0] if len(sizes) == 2 else 0
            if gain > 0 and abs(gain - usual) > sampling.RISE_IN_ERRORS * growth.noise:
                rate *= gain / usual
        return rate / self.steps_per_second


def _rank(name: str) -> int:
    word = name.rpartition(" ")[2].lower()
    ranks = (rank for rank, pattern in enumerate(_BEST_NAMES_FIRST) if re.search(pattern, word))
    return next(ranks, len(_BEST_NAMES_FIRST))


def counter_of(staircase: Staircase, snapshots: list[Snapshot]) -> str | None:
    """Return the name of an epoch counter that goes up by one with each jump, or None."""
    snapshots = [s for s in snapshots if s.steps and s.time > staircase.jumps[0].end]
    if not snapshots:
        return None
    first, last = snapshots[0], snapshots[-1]
    count = sum(first.time < jump.end < last.time for jump in staircase.jumps)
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
        is_even = len(rates) > 1 and min(rates) > reporting.EVEN_STEPS * max(rates)
        if is_even and gain >= reporting.FEWEST_STEPS:
            start, end = points[0][0], points[-1][0]
            paces.append(Pace(name, gain / (end - start), start, end))
    return min(paces, key=lambda p: (_rank(p.counter), -p.steps_per_second), default=None)

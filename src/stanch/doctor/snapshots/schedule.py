"""When one process may have its next snapshot, by what its earlier ones cost it."""

from dataclasses import dataclass

from stanch.units import GB

_SHORTEST_GAP = 8.5
_QUICK_SNAPSHOTS = 3  # what a diagnosis needs
_LATER_GAP = 20
_LONGEST_GAP = 900
_GAP_IN_PAUSES = 200
_ADVANCE_SECONDS = 400  # the quick ones may spend what this much time will earn
_SLOWEST_PAUSE_A_GB = 0.05  # any more was spent waiting for a core
_GAP_IN_WALKS = 30
_URGENT_SNAPSHOTS = 6  # that an undecided finding may hurry
_URGENT_GAP_IN_WALKS = 4  # by their CPU time, since a busy machine stretches the rest
_RETRY_SECONDS = 2
# The user is told after so many failures in a row, so no fewer may put off the next try.
TRIES = 3


def _work_in(pause: float, size: int) -> float:
    return min(pause, _SLOWEST_PAUSE_A_GB * size / GB)


@dataclass
class Schedule:
    taken: int = 0
    hurried: int = 0
    failures: int = 0
    reason: str = ""  # for the last of those
    vain_waits: int = 0  # those of them for which the job had waited
    earliest: float = 0  # even when the diagnosis is waiting
    due: float = 0
    pause: float = 0  # the last
    paused: float = 0
    held: float = 0  # for so long the job has waited, to keep its copies small
    walk: float = 0  # how long the last copy lasted

    def next_snapshot(self, needed: bool) -> float:
        affordable = _GAP_IN_PAUSES * (self.paused + self.pause)
        affordable -= _ADVANCE_SECONDS if self.taken < _QUICK_SNAPSHOTS else 0
        is_urgent = self.taken < _QUICK_SNAPSHOTS or (needed and self.hurried < _URGENT_SNAPSHOTS)
        affordable += _GAP_IN_PAUSES * self._held_to_earn_back(is_urgent)
        return max(affordable, self.earliest if needed else self.due)

    def _held_to_earn_back(self, is_urgent: bool) -> float:
        return 0 if is_urgent and self.vain_waits < TRIES else self.held

    def next_inventory(self) -> float:
        held = self._held_to_earn_back(is_urgent=not self.taken)
        return max(self.due, _GAP_IN_PAUSES * (self.paused + held))

    def would_hold_up(self, needed: "Schedule", now: float) -> bool:
        """There is one copy at a time, and on a busy machine it can last a minute."""
        is_urgent = needed.hurried < _URGENT_SNAPSHOTS and not needed.failures
        is_spare = self.taken >= _QUICK_SNAPSHOTS
        return is_urgent and is_spare and needed.next_snapshot(needed=True) < now + self.walk

    def succeed(self, cloned: float, now: float, pause: float, work: float, size: int) -> None:
        """`work` is the copy's CPU time, and `size` that of the process."""
        # However slow the walk, the job's age at most doubles, so that a holder stays fresh.
        self.walk = walk = now - cloned
        cost = max(_GAP_IN_PAUSES * pause, min(_GAP_IN_WALKS * walk, cloned))
        urgent = max(
            _GAP_IN_PAUSES * _work_in(pause, size), _URGENT_GAP_IN_WALKS * min(walk, work or walk)
        )
        self.hurried += cloned < self.due
        self.taken += 1
        self.due = self.earliest = cloned + _SHORTEST_GAP
        if (later := self.taken - _QUICK_SNAPSHOTS) >= 0:
            gap = min(_LONGEST_GAP, _LATER_GAP * 2 ** min(10, later))
            # The first few may have come too soon to see the job at work.
            self.due = cloned + (max(gap, cost) if later else gap)
            if later > 0:
                self.earliest += urgent if self.hurried < _URGENT_SNAPSHOTS else max(cost, gap / 4)
        self.failures = self.vain_waits = 0

    def fail(self, now: float) -> None:
        wait = _RETRY_SECONDS * 2 ** min(10, self.failures)
        self.due = self.earliest = now + min(_LONGEST_GAP, wait)
        self.failures += 1

    def count_pause(self, pause: float, size: int, held: float = 0) -> None:
        """Call it after `succeed` or `fail`."""
        self.held += held
        self.vain_waits += bool(held and self.failures)
        self.pause = _work_in(pause, size)
        self.paused += self.pause

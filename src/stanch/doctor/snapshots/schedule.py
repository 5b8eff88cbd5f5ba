"""Decides when a process may have its next snapshot, by what its earlier ones cost it."""

from dataclasses import dataclass

from stanch.units import GB

_SHORTEST_GAP = 8.5
_QUICK_SNAPSHOTS = 3  # A diagnosis needs this many snapshots.
_LATER_GAP = 20
_LONGEST_GAP = 900
_GAP_IN_PAUSES = 200
_ADVANCE_SECONDS = 400  # The quick snapshots may borrow the pause budget of this much time.
_SLOWEST_PAUSE_A_GB = 0.05  # Any longer pause was spent waiting for a core.
_GAP_IN_WALKS = 30
_URGENT_SNAPSHOTS = 6  # An undecided finding may bring this many snapshots forward.
_URGENT_GAP_IN_WALKS = 4  # These walks count by CPU time, which a busy machine does not stretch.
_RETRY_SECONDS = 2
# The user is told after this many failures in a row, so fewer must not put off the next try.
TRIES = 3


def _work_in(pause: float, size: int) -> float:
    return min(pause, _SLOWEST_PAUSE_A_GB * size / GB)


@dataclass
class Schedule:
    taken: int = 0
    hurried: int = 0
    has_too_few: bool = False  # A device that only snapshots can see has no verdict yet.
    failures: int = 0
    reason: str = ""  # This is the reason for the latest failure.
    vain_waits: int = 0  # This counts the failures during which the job was held back.
    earliest: float = 0  # No snapshot comes before this time, even if the diagnosis is waiting.
    due: float = 0
    pause: float = 0  # This is the latest pause, and `paused` is the sum of all.
    paused: float = 0
    held: float = 0  # The job has been held back for this many seconds, to keep its copies small.
    walk: float = 0  # The latest copy lasted this many seconds.

    def next_snapshot(self, needed: bool) -> float:
        affordable = _GAP_IN_PAUSES * (self.paused + self.pause)
        affordable -= _ADVANCE_SECONDS if self.taken < _QUICK_SNAPSHOTS else 0
        is_urgent = self.taken < _QUICK_SNAPSHOTS or (needed and self.hurried < _URGENT_SNAPSHOTS)
        affordable += _GAP_IN_PAUSES * self._held_to_earn_back(is_urgent or self.has_too_few)
        return max(affordable, self.earliest if needed else self.due)

    def _held_to_earn_back(self, is_urgent: bool) -> float:
        return 0 if is_urgent and self.vain_waits < TRIES else self.held

    def next_inventory(self) -> float:
        held = self._held_to_earn_back(is_urgent=not self.taken)
        return max(self.due, _GAP_IN_PAUSES * (self.paused + held))

    def would_hold_up(self, needed: "Schedule", now: float) -> bool:
        """Return whether a spare snapshot of this process would delay one that is needed.

        There is only one copy at a time, and on a busy machine it can last a minute.
        """
        is_urgent = needed.hurried < _URGENT_SNAPSHOTS and not needed.failures
        is_spare = self.taken >= _QUICK_SNAPSHOTS
        return is_urgent and is_spare and needed.next_snapshot(needed=True) < now + self.walk

    def succeed(self, cloned: float, now: float, pause: float, work: float, size: int) -> None:
        """Plan the next snapshot. `work` is the copy's CPU time, and `size` is the process's."""
        # However slow the walk, the gap is at most the job's age, so that holders stay fresh.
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
            # The first later one ignores the cost: the quick ones may have missed the job at work.
            self.due = cloned + (max(gap, cost) if later else gap)
            if later > 0:
                self.earliest += urgent if self.hurried < _URGENT_SNAPSHOTS else max(cost, gap / 4)
        self.failures = self.vain_waits = 0

    def fail(self, now: float) -> None:
        wait = _RETRY_SECONDS * 2 ** min(10, self.failures)
        self.due = self.earliest = now + min(_LONGEST_GAP, wait)
        self.failures += 1

    def count_pause(self, pause: float, size: int, held: float = 0) -> None:
        """Add what a snapshot cost the job. Call this after `succeed` or `fail`."""
        self.held += held
        self.vain_waits += bool(held and self.failures)
        self.pause = _work_in(pause, size)
        self.paused += self.pause

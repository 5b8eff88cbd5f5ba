"""Spreads the room that a copy has over its life, for a job that rewrites its heap.

Such a job would use up the room in a moment, and so never get a snapshot. It loses little by
waiting instead, since until the copy is gone it spends most of its time in page faults.
"""

import contextlib
import math
import mmap
import os

from stanch.collect.sampler.tables import SamplerTables
from stanch.collect.snapshot.room import Bound
from stanch.collect.snapshot.scatter import Scatter
from stanch.collect.system import proc
from stanch.collect.system.host import LOCAL
from stanch.units import GB

_MOST_FOR_THE_PROBE = 0.8  # share of the room
_SHARE_HELD_BACK = 0.7  # share of the remaining room, at first
_USUAL_SECONDS, _USUAL_SECONDS_A_GB = 1, 3  # a copy's usual CPU time
_LONGEST_IN_USUAL = 5


class Pace:
    """Sets the limit on the job's page faults, which sampler/snapshot/pace.c enforces."""

    def __init__(
        self, pid: int, tables: SamplerTables, inherited: int, scatter: Scatter | None
    ) -> None:
        self._pid, self._tables, self._inherited, self._scatter = pid, tables, inherited, scatter
        self._usual = _USUAL_SECONDS + _USUAL_SECONDS_A_GB * inherited / GB
        self._for_probe = self._held_back = 0.0
        self._first_faults = self._most_faults = self._faults_to_weigh_at = 0
        self._faults_at_clone = self.faults()

    def faults(self) -> int:
        return proc.page_faults(LOCAL, self._pid)

    def may_have_used_its_room(self) -> bool:
        """Return whether the copy needs weighing. Faults may be on new pages, which are free."""
        return self._most_faults > 0 and self.faults() >= self._faults_to_weigh_at

    def allow(self, copy: int, bound: Bound, taken: int, faults: int) -> None:
        """Set the limit, given that the copy had `taken` bytes when the job had had `faults`.

        Call this before there is a copy too, with pid 0, as the job may be quicker than the doctor.
        """
        room = bound.room
        # A busy machine slows the job as it does the copy, so only the copy's own work counts.
        ticks = sum(found.cpu_ticks for found in proc.identities(LOCAL, [copy]).values())
        age = ticks / os.sysconf("SC_CLK_TCK") / self._usual
        if not (ticks and self._held_back):
            self._for_probe = min(bound.for_probe(self._inherited), _MOST_FOR_THE_PROBE * room)
            self._held_back, self._first_faults = (
                _SHARE_HELD_BACK * (room - self._for_probe),
                faults,
            )
        by_probe = max(0, taken - (faults - self._first_faults) * mmap.PAGESIZE)  # a lower bound
        kept = max(0, self._for_probe - by_probe) + self._held_back * math.exp(-age)
        self._faults_to_weigh_at = faults + int(max(room - kept, room / 8) / mmap.PAGESIZE)
        if not copy:
            self._faults_at_clone = faults
        most = faults + int((room - kept) / mmap.PAGESIZE)
        most = max(most, self._faults_at_clone + bound.always_granted // mmap.PAGESIZE)
        if self._scatter:
            since = self.faults() - self._faults_at_clone if copy else 0
            most = min(most, self._faults_at_clone + self._scatter.most_faults(since, age))
        is_needed = room < self._inherited and age < _LONGEST_IN_USUAL
        self._set(max(1, most) if is_needed else 0)

    def end(self) -> None:
        self._set(0)

    def _set(self, most_faults: int) -> None:
        if most_faults or self._most_faults:
            self._most_faults = most_faults
            with contextlib.suppress(OSError):
                self._tables.pace(most_faults)

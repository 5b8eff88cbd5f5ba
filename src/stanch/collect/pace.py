"""Spreads the room that a copy has over its life, for a job that rewrites its heap.

Such a job would use it up in a moment, and so never get a snapshot. It loses little by waiting
instead, since until the copy is gone it spends most of its time in page faults.
"""

import contextlib
import math
import mmap
import os

from stanch.collect import proc
from stanch.collect.host import LOCAL
from stanch.collect.sampler_tables import SamplerTables
from stanch.units import GB

_SHARE_HELD_BACK = 0.7  # of the room, at first
_SHARE_UNWEIGHED = 0.25  # less than the job may use at first
_USUAL_SECONDS, _USUAL_SECONDS_A_GB = 1, 3  # of a copy's CPU time
_LONGEST_IN_USUAL = 5


class Pace:
    """See sampler/pace.c."""

    def __init__(self, pid: int, tables: SamplerTables, inherited: int) -> None:
        self._pid, self._tables, self._inherited = pid, tables, inherited
        self._usual = _USUAL_SECONDS + _USUAL_SECONDS_A_GB * inherited / GB
        self._held_back = 0.0
        self._most_faults = self._faults_to_weigh_at = 0

    def faults(self) -> int:
        return proc.page_faults(LOCAL, self._pid)

    def may_have_used_its_room(self) -> bool:
        """Only weighing the copy tells, since a fault on a new page takes none of it."""
        return self._most_faults > 0 and self.faults() > self._faults_to_weigh_at

    def allow(self, room: int, faults: int, copy: int) -> None:
        """There was so much room when the job had had so many page faults.

        Call it before there is a copy too, with 0, since the job may be quicker than the doctor.
        """
        # A busy machine slows the job as it does the copy, so only the copy's own work counts.
        ticks = sum(found.cpu_ticks for found in proc.identities(LOCAL, [copy]).values())
        age = ticks / os.sysconf("SC_CLK_TCK") / self._usual
        if not (ticks and self._held_back):
            self._held_back = _SHARE_HELD_BACK * room
        pages = (room - self._held_back * math.exp(-age)) / mmap.PAGESIZE
        self._faults_to_weigh_at = faults + int(_SHARE_UNWEIGHED * room / mmap.PAGESIZE)
        is_needed = room < self._inherited and age < _LONGEST_IN_USUAL
        self._set(max(1, faults + int(pages)) if is_needed else 0)

    def end(self) -> None:
        self._set(0)

    def _set(self, most_faults: int) -> None:
        if most_faults != self._most_faults:
            self._most_faults = most_faults
            with contextlib.suppress(OSError):
                self._tables.pace(most_faults)

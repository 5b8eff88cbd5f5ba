"""Spreads the room that a copy has over its life, for a job that rewrites its heap.

Such a job would use it up in a moment, and so never get a snapshot. It loses little by waiting
instead, since until the copy is gone it spends most of its time in page faults.
"""

import contextlib
import math
import mmap
import time

from stanch.collect import proc
from stanch.collect.host import LOCAL
from stanch.collect.sampler_tables import SamplerTables
from stanch.units import GB

_SHARE_HELD_BACK = 0.7  # of the room, at first
_USUAL_SECONDS, _USUAL_SECONDS_A_GB = 1, 3  # that a copy lives
_LONGEST_IN_USUAL = 5


class Pace:
    """From the moment that the copy is found. See sampler/pace.c."""

    def __init__(self, pid: int, tables: SamplerTables) -> None:
        self._pid, self._tables = pid, tables
        self._began = self._usual = self._held_back = 0.0
        self._most_faults = 0

    def faults(self) -> int:
        return proc.page_faults(LOCAL, self._pid)

    def is_ahead(self) -> bool:
        return 0 < self._most_faults <= self.faults()

    def allow(self, room: int, faults: int, inherited: int) -> None:
        """There was so much room when the job had had so many page faults."""
        if not self._began:
            self._began, self._held_back = time.monotonic(), _SHARE_HELD_BACK * room
            self._usual = _USUAL_SECONDS + _USUAL_SECONDS_A_GB * inherited / GB
        age = (time.monotonic() - self._began) / self._usual
        pages = (room - self._held_back * math.exp(-age)) / mmap.PAGESIZE
        is_needed = room < inherited and age < _LONGEST_IN_USUAL
        self._set(max(1, faults + int(pages)) if is_needed else 0)

    def end(self) -> None:
        self._set(0)

    def _set(self, most_faults: int) -> None:
        if most_faults != self._most_faults:
            self._most_faults = most_faults
            with contextlib.suppress(OSError):
                self._tables.pace(most_faults)

"""Measures a snapshot's copy, and ends it before it takes the job over a limit.

Each page that the job writes to while the copy lives is duplicated, so a limit can be reached in
milliseconds. On the local machine, a guard therefore has a thread of its own.
"""

import contextlib
import mmap
import threading
import time
from collections.abc import Callable

from stanch.collect.snapshot.pace import Pace
from stanch.collect.snapshot.room import Bound, Room, share_of
from stanch.collect.system import proc
from stanch.collect.system.host import LOCAL, Host
from stanch.units import GB

_FASTEST_RISE = 8 * GB  # bytes a second, when several threads fault in pages
_SHORTEST_NAP, _LONGEST_NAP = 0.002, 0.05
_SHARE_SPENT_WEIGHING = 0.1


class Guard:
    def __init__(
        self,
        host: Host,
        room: Room,
        find_copy: Callable[[], int | None],
        end: Callable[[int], None],
        pace: Pace | None = None,
        size: int | None = None,
    ) -> None:
        """Start guarding. Given the process's `size`, also hold the copy to a share of that."""
        self.most_taken = 0
        self.crossed: Bound | None = None
        self._host, self._room, self._find_copy, self._end = host, room, find_copy, end
        self._pace, self._size = pace, size
        self._taken = self._rewritten = self._faults = 0  # all as of the last weighing
        self._next_weighing = 0.0
        self._is_over = threading.Event()
        self._thread = threading.Thread(target=self._keep_checking, daemon=True)
        if host is LOCAL:
            self._check()  # This sets the pace, however late the thread gets to run.
            self._thread.start()

    def _keep_checking(self) -> None:
        while not self._is_over.wait(self._check()):
            pass

    def poll(self) -> None:
        if not self._thread.is_alive():
            self._check()

    def _check(self) -> float:
        """Enforce the bounds, and return the seconds for which none can be crossed."""
        copy, status = self._find_copy() or 0, {}
        with contextlib.suppress(OSError):
            status = proc.figures(self._host, f"/proc/{copy}/status") if copy > 0 else {}
        resident = status.get("VmRSS", 0)
        is_stale = self._pace and self._pace.may_have_used_its_room()
        if resident and (is_stale or time.monotonic() >= self._next_weighing):
            self._weigh(copy, status.get("VmPTE", 0))
        bounds = self._room.bounds(True, self._taken, resident)
        bounds += [share_of(self._size, self._taken, self._rewritten)] if self._size else []
        tightest = min(bounds, key=lambda bound: bound.room)
        if resident and tightest.room < 0:
            self.crossed = self.crossed or tightest
            self._end(copy)
        elif self._pace and (resident or not copy):
            bound = min((each for each in bounds if each.counts_writes), key=lambda each: each.room)
            faults = self._faults if copy else self._pace.faults()
            self._pace.allow(copy, bound, self._taken, faults)
        elif self._pace:
            # A copy that is exiting shows no RSS, but shares its pages until it is a zombie.
            if any(found.state != "Z" for found in proc.identities(self._host, [copy]).values()):
                return _SHORTEST_NAP
            self._pace.end()
        return max(_SHORTEST_NAP, min(_LONGEST_NAP, tightest.room / _FASTEST_RISE))

    def _weigh(self, copy: int, page_tables: int) -> None:
        began = time.thread_time()
        self._faults = self._pace.faults() if self._pace else 0
        with contextlib.suppress(OSError):
            private = proc.figures(self._host, f"/proc/{copy}/smaps_rollup").get("Private_Dirty", 0)
            self._taken = private + page_tables
            self._rewritten = max(0, private - mmap.PAGESIZE * proc.page_faults(self._host, copy))
        self.most_taken = max(self.most_taken, self._taken)
        self._next_weighing = (
            time.monotonic() + (time.thread_time() - began) / _SHARE_SPENT_WEIGHING
        )

    def close(self) -> None:
        self._is_over.set()
        if self._thread.is_alive():
            self._thread.join()
        if self._pace:
            self._pace.end()

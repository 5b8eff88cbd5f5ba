"""Weighs a snapshot's copy, and ends it before it takes the job over a limit.

Each page that the job writes to while the copy lives is one more, so that can be a matter of
milliseconds. On this machine, a guard therefore has a thread of its own.
"""

import contextlib
import threading
import time
from collections.abc import Callable

from stanch.collect import proc
from stanch.collect.host import LOCAL, Host
from stanch.collect.room import Bound, Room
from stanch.units import GB

_FASTEST_RISE = 8 * GB  # a second, as several threads fault in pages
_SHORTEST_NAP, _LONGEST_NAP = 0.002, 0.05
_SHARE_SPENT_WEIGHING = 0.1


class Guard:
    def __init__(
        self,
        host: Host,
        room: Room,
        find_copy: Callable[[], int | None],
        end: Callable[[int], None],
    ) -> None:
        self.most_taken = 0
        self.crossed: Bound | None = None
        self._host, self._room, self._find_copy, self._end = host, room, find_copy, end
        self._taken, self._next_weighing = 0, 0.0
        self._is_over = threading.Event()
        self._thread = threading.Thread(target=self._keep_checking, daemon=True)
        if host is LOCAL:
            self._thread.start()

    def _keep_checking(self) -> None:
        while not self._is_over.wait(self._check()):
            pass

    def poll(self) -> None:
        if not self._thread.is_alive():
            self._check()

    def _check(self) -> float:
        """Return for how long it is sure that nothing is crossed."""
        copy, status = self._find_copy() or 0, {}
        with contextlib.suppress(OSError):
            status = proc.figures(self._host, f"/proc/{copy}/status") if copy > 0 else {}
        bounds = self._room.bounds(True, self._taken, status.get("VmRSS", 0))
        tightest = min(bounds, key=lambda bound: bound.room)
        if "VmRSS" in status and tightest.room < 0:
            self.crossed = self.crossed or tightest
            self._end(copy)
        elif "VmRSS" in status and time.monotonic() >= self._next_weighing:
            self._weigh(copy, status.get("VmPTE", 0))
        return max(_SHORTEST_NAP, min(_LONGEST_NAP, tightest.room / _FASTEST_RISE))

    def _weigh(self, copy: int, page_tables: int) -> None:
        began = time.thread_time()
        with contextlib.suppress(OSError):
            rollup = proc.figures(self._host, f"/proc/{copy}/smaps_rollup")
            self._taken = rollup.get("Private_Dirty", 0) + page_tables
        self.most_taken = max(self.most_taken, self._taken)
        self._next_weighing = (
            time.monotonic() + (time.thread_time() - began) / _SHARE_SPENT_WEIGHING
        )

    def close(self) -> None:
        self._is_over.set()
        if self._thread.is_alive():
            self._thread.join()

"""Keeps a snapshot from scattering the job's heap over physical memory.

A page that the job writes to under a copy moves. A processor translates pages that lie side by side
as one, so a heap whose pages have moved in random order is up to 5% slower to read, for good.
Moving a whole stretch, or the few pages that each step uses, does no such harm.
"""

import contextlib
import mmap
import statistics

from stanch.collect.sampler.address_space import Span
from stanch.collect.sampler.residency import count_pages
from stanch.collect.system.host import LOCAL
from stanch.units import MB

_HARMLESS_SHARE, _HARMLESS_BYTES = 0.003, 3 * MB // 2
_PIECES_READ = 100


class Scatter:
    def __init__(self, pid: int, pieces: list[Span]) -> None:
        """`pieces` are the parts of the heap that hold objects."""
        self._pid, self._pieces = pid, pieces[:: 1 + len(pieces) // _PIECES_READ]
        self._pages = sum(piece.end - piece.start for piece in pieces) // mmap.PAGESIZE
        self._harmless = max(_HARMLESS_SHARE * self._pages, _HARMLESS_BYTES / mmap.PAGESIZE)
        self._faults = self._scattered = 0  # as of the last reading

    def most_faults(self, faults: int, age: float) -> int:
        """Return the faults allowed since the clone, more with age so that the job advances."""
        allowed = self._harmless * (1 + age)
        if faults - self._faults > max(0, allowed - self._scattered) / 2:
            # A page that the probe wrote to is the job's own too, but has not moved.
            self._faults, self._scattered = faults, min(faults, self._own_pages())
        return int(self._faults + allowed - self._scattered)

    def _own_pages(self) -> int:
        """Estimate the heap's unshared pages, from the interquartile mean of its pieces."""
        shares = []
        with contextlib.suppress(OSError):
            for start, end, _ in self._pieces:
                pages = count_pages(LOCAL, self._pid, start, end - start, mmap.PAGESIZE)
                shares.append((pages.present - pages.shared) / max(1, pages.present))
        quarter = len(shares) // 4
        middle = sorted(shares)[quarter : len(shares) - quarter]
        return int(self._pages * statistics.fmean(middle or [0]))

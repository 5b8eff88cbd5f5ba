"""Finds the size classes in which nothing lasts, since samples of those are wasted on the job.

None qualifies while the process grows. A leak into memory that the process already holds
does not show as growth, so a class is also excluded once any sample of it lasts.
"""

import numpy as np

from stanch.collect.sampler.tables import STACK_IMPORT, Samples, size_classes
from stanch.units import KB

_GROWTH = 512 * KB
_FIRST_WAIT, _WAIT_FACTOR, _LONGEST_WAIT = 1.5, 4, 300


class ShortLivedClasses:
    def __init__(self) -> None:
        self._smallest_size = 0
        self._grew = 0.0
        self._wait = _FIRST_WAIT
        self._was_level = False
        self._lasted = np.full(64, -np.inf)
        self._judged_ms = self._seen_ms = 0  # birth times, on the job's clock

    def update(self, now: float, size: int, samples: Samples) -> int:
        """Return the short-lived classes as a bit mask. Call this at each reading."""
        born = samples["born_ms"]
        seen_twice = samples[(born > self._judged_ms) & (born <= self._seen_ms)]
        self._lasted[size_classes(seen_twice[seen_twice["flags"] & STACK_IMPORT == 0])] = now
        self._judged_ms, self._seen_ms = self._seen_ms, int(born.max(initial=self._seen_ms))

        if size > self._smallest_size + _GROWTH:
            if self._was_level:  # Growth that comes back may be slow, so wait longer.
                self._wait = min(self._wait * _WAIT_FACTOR, _LONGEST_WAIT)
            self._smallest_size, self._grew = size, now
            if self._wait == _FIRST_WAIT:  # Start-up leaves something in every class.
                self._lasted[:] = -np.inf
                self._judged_ms = self._seen_ms
        self._smallest_size = min(self._smallest_size, size)
        self._was_level = now >= self._grew + self._wait
        if not self._was_level:
            return 0
        return sum(1 << bit for bit in np.flatnonzero(now > self._lasted + _LONGEST_WAIT).tolist())

"""Surveys a running process for long stretches with no pointer, which a copy need not inherit.

The sampler judges the blocks that it knows. This is for the rest: small arrays side by side, the
regions of a library's own allocator, and all that is older than an attachment.
"""

import os
import threading
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stanch.collect.sampler.address_space import AddressSpace, Span
from stanch.collect.sampler.layout import CONSTANTS
from stanch.units import GB, MB

_PAGE = os.sysconf("SC_PAGE_SIZE")
_HUGE_PAGE = _PAGE * _PAGE // 8
_PIECE, _WINDOW = MB // 2, GB  # memory covered by one read of data, and of the pagemap
_WIDEST_GAP = 64 * GB  # within a cluster of mappings
_LEAST_GAIN = 16 * MB


def _runs(flags: NDArray[np.bool_], start: int) -> list[tuple[int, int]]:
    """Return the address ranges of the long runs of flagged pages."""
    edges = start + _PAGE * np.flatnonzero(np.diff(flags, prepend=False, append=False))
    pairs = edges.reshape(-1, 2)
    return list(
        map(tuple, pairs[pairs[:, 1] - pairs[:, 0] >= CONSTANTS["SHORTEST_RANGE"]].tolist())
    )


def _sparing_huge_pages(start: int, end: int, mapping: Span) -> Span:
    """Shrink a range so that neither end lies inside a huge page, which that would split."""

    def may_be_huge(address: int) -> bool:
        frame = address - address % _HUGE_PAGE
        return mapping.has_huge_pages and mapping.start <= frame <= mapping.end - _HUGE_PAGE

    start += -start % _HUGE_PAGE * may_be_huge(start)
    end -= end % _HUGE_PAGE * may_be_huge(end)
    return Span(start, end, mapping.has_huge_pages)


class Survey(threading.Thread):
    """One survey. It takes about a second for each GB of plain data, so it has its own thread."""

    def __init__(self, pid: int, space: AddressSpace, blocks: list[tuple[int, int]]) -> None:
        """`blocks` are the (address, size) pairs to skip, since the sampler judges them."""
        super().__init__(daemon=True)
        self.found: list[Span] = []  # the longest first
        self.of_objects: list[Span] = []
        self.cpu_seconds = 0.0
        self.is_wanted = True
        self._pid, self._heap = pid, space.heap
        self._blocks = np.array([(at + _PAGE, at + size - 1) for at, size in blocks], np.int64)
        self._edges = np.array([span[:2] for span in space.mapped], np.uint64).ravel()
        self._edges = self._edges[self._edges < 2**48]
        cuts = 2 * np.flatnonzero(self._edges[2::2] - self._edges[1:-1:2] > _WIDEST_GAP) + 2
        self._clusters = [(part[0], part[-1] - part[0]) for part in np.split(self._edges, cuts)]
        self._words = np.empty(_PIECE // 8, np.uint64)

    def run(self) -> None:
        try:
            with (
                open(f"/proc/{self._pid}/mem", "rb", buffering=0) as memory,
                open(f"/proc/{self._pid}/pagemap", "rb", buffering=0) as pagemap,
            ):
                found = [
                    _sparing_huge_pages(start, end, mapping)
                    for mapping in self._heap
                    for resident in self._resident_in(mapping, pagemap.fileno())
                    for start, end in self._plain_in(*resident, memory.fileno())
                ]
        except OSError:
            return
        found.sort(key=lambda span: span.start - span.end)
        found = [span for span in found[: CONSTANTS["MAX_RANGES"]] if span.end > span.start]
        if sum(span.end - span.start for span in found) >= _LEAST_GAIN:
            self.found = found
        self.cpu_seconds = time.thread_time()

    def _resident_in(self, mapping: Span, pagemap: int) -> Iterator[tuple[int, int]]:
        """Yield the resident ranges, since reading any other page would map it in the job."""
        inner = self._blocks.reshape(-1, 2) + np.array([_HUGE_PAGE - 1, 0])
        inner -= inner % _HUGE_PAGE  # sampler/snapshot/plain_data.c rounds in the same way.
        for start in range(mapping.start, mapping.end, _WINDOW):
            end = min(mapping.end, start + _WINDOW)
            if end - start < CONSTANTS["SHORTEST_RANGE"]:
                continue
            entries = os.pread(pagemap, (end - start) // _PAGE * 8, start // _PAGE * 8)
            is_wanted = np.frombuffer(entries, np.int64) < 0
            for first, last in inner[(inner[:, 0] < end) & (inner[:, 1] > start)].tolist():
                is_wanted[max(0, first - start) // _PAGE : (last - start) // _PAGE] = False
            yield from _runs(is_wanted, start)

    def _plain_in(self, start: int, end: int, memory: int) -> list[tuple[int, int]]:
        is_plain = np.zeros((end - start) // _PAGE, bool)
        for at in range(start, end, _PIECE) if self.is_wanted else ():
            size, first = min(_PIECE, end - at), (at - start) // _PAGE
            # Two pages are enough to recognise a heap of objects, which is then not read whole.
            spots = (at + size // 3 // _PAGE * _PAGE * part for part in (1, 2))
            if all(len(self._pointers_in(memory, spot, _PAGE)) for spot in spots):
                self.of_objects.append(Span(at, at + size))
                continue
            is_plain[first : first + size // _PAGE] = True
            is_plain[first + self._pointers_in(memory, at, size) // (_PAGE // 8)] = False
        return _runs(is_plain, start)

    def _pointers_in(self, memory: int, start: int, size: int) -> NDArray[Any]:
        """Return the indexes of the words that point into a mapping, or all if the read fails."""
        words = self._words[: size // 8]
        try:
            if os.preadv(memory, [words.data], start) < size:
                raise OSError
        except OSError:
            return np.arange(len(words))
        is_near = np.zeros(len(words), bool)
        for lowest, width in self._clusters:
            is_near |= words - lowest < width
        near = np.flatnonzero(is_near)
        if len(near):
            near = near[words[near] % 8 == 0]
            near = near[self._edges.searchsorted(words[near], side="right") % 2 == 1]
        return near

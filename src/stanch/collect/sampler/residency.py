"""Measures how much of each large block is really in memory.

A zeroed array costs nothing until its pages are written. A page that was only read is present too,
as the kernel's shared zero page, so shared pages that are blank do not count.
"""

import time
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stanch.collect.sampler.tables import Samples
from stanch.collect.system.host import Host

LARGE = 1 << 20
_PRESENT, _SWAPPED, _EXCLUSIVE = 0x80, 0x40, 0x01  # bits in a pagemap entry's top byte
_PAGES_A_READ = 1 << 18
_EXAMPLES_A_READ = 4
_SHARE_OF_TIME = 0.01


@dataclass
class _Block:
    resident: int = 0
    zero_pages: int = 0


class Pages(NamedTuple):
    present: int
    shared: int  # Only pages that are present count.
    examples: list[int]  # addresses of a few shared pages


def count_pages(host: Host, pid: int, address: int, size: int, page: int) -> Pages:
    present = shared = 0
    examples: list[int] = []
    last = (address + size - 1) // page
    for first in range(address // page, last + 1, _PAGES_A_READ):
        count = min(_PAGES_A_READ, last + 1 - first)
        data = host.read_at(f"/proc/{pid}/pagemap", count * 8, first * 8)
        entries = np.frombuffer(data, np.uint64)
        used = np.flatnonzero(entries)
        flags = entries[used].view(np.uint8)[7::8]
        present += int(np.count_nonzero(flags & (_PRESENT | _SWAPPED)))
        common = used[flags & (_PRESENT | _EXCLUSIVE) == _PRESENT]
        shared += len(common)
        # The first page may hold the allocator's header, so each example is from mid-stride.
        stride = len(common) // _EXAMPLES_A_READ + 1
        examples += ((first + common[stride // 2 :: stride]) * page).tolist()
    return Pages(present, shared, examples)


class Residency:
    def __init__(self, host: Host, pid: int) -> None:
        self._host = host
        self._pid = pid
        self._page = 0
        self._blocks: dict[tuple[int, int, int], _Block] = {}  # by address, size and birth
        self._next_round = 0.0

    def by_address(self) -> dict[int, int]:
        return {address: block.resident for (address, _, _), block in self._blocks.items()}

    def within(self, least: int) -> tuple[int, int]:
        """Return the bytes that are resident, and in zero pages, of blocks of `least` or more."""
        blocks = [block for (_, size, _), block in self._blocks.items() if size >= least]
        return sum(b.resident for b in blocks), self._page * sum(b.zero_pages for b in blocks)

    def _are_blank(self, addresses: list[int]) -> bool:
        path, blank = f"/proc/{self._pid}/mem", bytes(self._page)
        try:
            return all(self._host.read_at(path, self._page, at) == blank for at in addresses)
        except OSError:
            return False

    def measure(self, large: Samples, forked_ms: int, has_copy: bool) -> list[int]:
        """Return each block's resident bytes. Unfilled ones are remeasured as time allows."""
        started = time.monotonic()
        again, cost = started >= self._next_round, self._host.cost()
        known, self._blocks = self._blocks, {}
        keys = large[["address", "size", "born_ms"]].tolist()
        try:
            page = self._page = self._page or self._host.page_size()
            for address, size, born in keys:
                block = known.get((address, size, born))
                if block is None or (again and block.resident < size - 2 * page):
                    block = block or _Block()
                    pages = count_pages(self._host, self._pid, address, size, page)
                    # A fork or a snapshot shares written pages too.
                    if not has_copy and born >= forked_ms and self._are_blank(pages.examples):
                        block.zero_pages = min(pages.shared, pages.present - block.resident // page)
                    block.resident = min(size, (pages.present - block.zero_pages) * page)
                self._blocks[address, size, born] = block
        except (FileNotFoundError, PermissionError):
            return [int(size) for size in large["size"]]
        if again:
            self._next_round = started + (self._host.cost() - cost) / _SHARE_OF_TIME
        return [self._blocks[key].resident for key in keys]

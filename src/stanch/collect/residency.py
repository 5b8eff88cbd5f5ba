"""How much of each large block is really in memory.

A zeroed array costs nothing until its pages are written. A page that was only read is
present too, as the kernel's shared zero page, so a page counts if it is also exclusive.
"""

import time
from dataclasses import dataclass

import numpy as np

from stanch.collect.host import Host
from stanch.collect.sampler_tables import Samples

LARGE = 1 << 20
_PRESENT, _SWAPPED, _EXCLUSIVE = 0x80, 0x40, 0x01  # in an entry's top byte
_PAGES_A_READ = 1 << 18
_SHARE_OF_TIME = 0.01


@dataclass
class _Block:
    resident: int = 0
    zero_pages: int = 0


def count_pages(host: Host, pid: int, address: int, size: int, page: int) -> tuple[int, int]:
    """Return the pages that are present, and those of them that others share."""
    present = shared = 0
    last = (address + size - 1) // page
    for first in range(address // page, last + 1, _PAGES_A_READ):
        count = min(_PAGES_A_READ, last + 1 - first)
        data = host.read_at(f"/proc/{pid}/pagemap", count * 8, first * 8)
        entries = np.frombuffer(data, np.uint64)
        flags = entries[entries != 0].view(np.uint8)[7::8]
        present += int(np.count_nonzero(flags & (_PRESENT | _SWAPPED)))
        shared += int(np.count_nonzero(flags & (_PRESENT | _EXCLUSIVE) == _PRESENT))
    return present, shared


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
        """Of blocks from this size: the bytes in memory, and those of the kernel's zero page."""
        blocks = [block for (_, size, _), block in self._blocks.items() if size >= least]
        return sum(b.resident for b in blocks), self._page * sum(b.zero_pages for b in blocks)

    def measure(self, large: Samples, forked_ms: int, has_copy: bool) -> list[int]:
        """New blocks are measured at once; unfilled ones again as time allows."""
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
                    present, shared = count_pages(self._host, self._pid, address, size, page)
                    # A fork or a snapshot shares written pages too.
                    if not has_copy and born >= forked_ms:
                        block.zero_pages = min(shared, present - block.resident // page)
                    block.resident = min(size, (present - block.zero_pages) * page)
                self._blocks[address, size, born] = block
        except (FileNotFoundError, PermissionError):
            return [int(size) for size in large["size"]]
        if again:
            self._next_round = started + (self._host.cost() - cost) / _SHARE_OF_TIME
        return [self._blocks[key].resident for key in keys]

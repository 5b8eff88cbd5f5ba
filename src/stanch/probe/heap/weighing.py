"""Weighs every object that the walk meets, in a job that is older than its samples.

sampler/copy/weigh.c weighs Python's own objects and NumPy's. This file takes those results, and
adds the buffers that only an inspector can see.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from ..inspectors.interface import Contents, Device
from ..samples import Samples

# A block this large may have unwritten pages, as in collect/sampler/residency.py.
MAY_BE_UNWRITTEN = 1 << 20
_GOLDEN_RATIO = 1.618034
_LEAST_UNFILLED = 1 << 18


class Weight(NamedTuple):
    index_in_walk: int
    size: int
    device: Device | None


class Weighing:
    def __init__(self, given: dict[str, Any], samples: Samples, grain: int) -> None:
        """Light objects are weighed in lots of about `grain` bytes. A grain of 0 weighs nothing."""
        self.weights: list[Weight] = []
        self._unfilled: list[tuple[int, int, int]] = []  # unwritten bytes, address and size
        self._resident_bytes = given["resident_bytes"]
        self._grain = grain
        self._sampled = {sample.address: sample for sample in samples.live}
        self._known: set[tuple[Device | None, int]] = set()
        self._light: dict[Device | None, int] = {}
        if grain:
            given["walk_weigh"](self._put_whole, grain)

    def _written(self, address: int, size: int) -> int:
        """Return a block's written bytes. A zeroed array takes no memory until it is written."""
        sample = self._sampled.get(address)
        if sample is not None:
            return size * sample.weight // (sample.weight + sample.untouched)
        resident: int = self._resident_bytes(address, size)
        if size - resident >= _LEAST_UNFILLED:
            self._unfilled.append((size - resident, address, size))
        return resident

    def _is_new(self, device: Device | None, key: int) -> bool:
        count = len(self._known)
        self._known.add((device, key))
        return len(self._known) > count

    def _put_whole(self, index: int, size: int, address: int, device: Device | None = None) -> int:
        if not address or self._is_new(device, address):
            is_large = address and size >= MAY_BE_UNWRITTEN
            self.weights.append(
                Weight(index, self._written(address, size) if is_large else size, device)
            )
        return 0

    def _put(self, index: int, size: int, device: Device | None = None) -> None:
        if size < self._grain:
            size += self._light.pop(device, 0)
            # The threshold varies, since a fixed one could fall in step with a pattern in the data.
            if size < self._grain * (0.5 + len(self.weights) * _GOLDEN_RATIO % 1):
                self._light[device] = size
                return
        self.weights.append(Weight(index, size, device))

    def take_in(self, index: int, contents: Contents) -> None:
        if not self._grain:
            return
        for block in contents.on_devices:
            if self._is_new(block.device, block.key):
                self._put(index, block.size, block.device)
        buffer = None if contents.on_devices else contents.buffer
        if buffer and buffer.address and buffer.size >= MAY_BE_UNWRITTEN:
            self._put_whole(index, buffer.size, buffer.address)
        elif buffer and buffer.address and self._is_new(None, buffer.address):
            self._put(index, buffer.size)
        # A column of a mapped file is blank in the copy, and takes none of the job's memory.
        pooled = sum(n for _, n, at in contents.pooled if not at or self._resident_bytes(at, 1))
        hidden = contents.opaque + contents.released + pooled
        if hidden:
            self._put(index, hidden)

    def unfilled(self) -> list[tuple[int, int]]:
        """Return the address and size of old arrays with unwritten pages, most unwritten first."""
        return [(address, size) for _, address, size in sorted(self._unfilled, reverse=True)]

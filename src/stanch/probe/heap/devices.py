"""Counts the memory on accelerators that the sampler cannot see, and what only a holder keeps.

Nothing here frees a block or reads one. A call to the driver would end the copy.
"""

from __future__ import annotations

import gc
import os
import sys
from collections import Counter
from functools import partial
from typing import Any, Iterator

from ..inspectors import inspector_for
from ..inspectors.interface import Device, DeviceBlock, DeviceTotals, Inspector
from ..samples import Sample, Samples
from ..timeout import attempt


def name_of_device(device: Device) -> str:
    """Return the device's name, as sampler/hooks/devices.c gives it."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", "")
    if device.kind not in ("cuda", "gpu"):
        return f"{device.kind}:{device.number}"
    entries = visible.split(",") if visible else []
    return f"cuda:{entries[device.number] if device.number < len(entries) else device.number}"


def _kept_only_by(roots: list[Any]) -> Iterator[Any]:
    """Yield the roots, and each object all of whose references come from objects yielded."""
    control = [object()]
    [unreferenced] = [sys.getrefcount(child) for child in control]
    found = {id(root) for root in roots}
    references: Counter[int] = Counter()
    for item in roots:
        yield item
        children = gc.get_referents(item)
        references.update(map(id, children))
        children = list({id(child): child for child in children}.values())
        counts = [sys.getrefcount(child) - unreferenced for child in children]
        kept = [c for c, count in zip(children, counts) if count == references[id(c)]]
        roots += [child for child in kept if id(child) not in found]
        found.update(map(id, kept))


class DeviceBlocks:
    def __init__(self, samples: Samples, may_count: bool) -> None:
        """`may_count` is false where the sampler sees the process's devices itself."""
        self._samples = samples
        self.may_count = may_count
        self._sampled = {sample.address: sample for sample in samples.live if sample.device}
        self._counted: dict[tuple[Device, int], Sample] = {}
        self._names: dict[Device, str] = {}  # These are the names that the sampler gave.
        self._in_use: dict[Inspector, set[Device]] = {}

    def name_of(self, device: Device | None) -> str:
        """Return the device's name, or an empty string for the host."""
        return self._names.get(device) or name_of_device(device) if device else ""

    def take_in(self, inspector: Inspector, block: DeviceBlock) -> Sample | None:
        """Return a sample for the block, if it needs one and has had none."""
        self._in_use.setdefault(inspector, set()).add(block.device)
        if block.key in self._sampled:
            self._names[block.device] = self._sampled[block.key].device
        if not self.may_count or (block.device, block.key) in self._counted:
            return None
        counted = self._samples.counted(name_of_device(block.device), block.size, block.key)
        self._counted[block.device, block.key] = counted
        return counted

    def held_only_by(self, holders: list[tuple[Any, Any]]) -> dict[int, int]:
        """Return the bytes, by stack, of blocks that only the holders keep. Cycles are left out."""
        users: Counter[DeviceBlock] = Counter()
        for item in _kept_only_by([holder for holder, _ in holders]):
            inspector = inspector_for(type(item))
            if inspector in self._in_use:
                users.update(inspector.contents(item).on_devices)
        alone = [block for block, count in users.items() if count == block.users]
        found = (self._counted.get((b.device, b.key)) or self._sampled.get(b.key) for b in alone)
        return Samples.by_stack(filter(None, found))

    def _ask(self, question: str) -> list[dict[str, Any]]:
        answers: list[DeviceTotals] = []
        for inspector, devices in self._in_use.items():
            answers += attempt(partial(getattr(inspector, question), devices), seconds=2) or []
        names = [self.name_of(each.device) for each in answers]
        return [{**each._asdict(), "device": name} for each, name in zip(answers, names)]

    def totals(self) -> list[dict[str, Any]]:
        return self._ask("device_totals")

    def shares(self) -> list[dict[str, Any]]:
        return self._ask("device_shares")

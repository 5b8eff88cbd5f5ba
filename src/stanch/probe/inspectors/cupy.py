"""CuPy: an array leads to its block, and the block to its device's pool.

The default pool's own methods are avoided, since they would ask the driver which device is current.
"""

from __future__ import annotations

from typing import Any

from ..origin import descends_from
from .interface import VISIT_ALL, Contents, Device, DeviceBlock, DeviceTotals, Inspector


class Arrays(Inspector):
    visits = VISIT_ALL

    def __init__(self) -> None:
        self._pools: dict[Device, Any] = {}  # weak references

    def knows(self, kind: type) -> bool:
        return descends_from(kind, "cupy", "ndarray")

    def contents(self, item: Any) -> Contents:
        if item.base is not None:
            return Contents([item.base])
        memory = item.data.mem
        block = DeviceBlock(Device("cuda", item.data.device_id), memory.size, memory.ptr)
        if hasattr(memory, "pool"):
            self._pools[block.device] = memory.pool
        return Contents(on_devices=[block] if memory.size else [])

    def device_totals(self, devices: set[Device]) -> list[DeviceTotals]:
        pools = {device: find() for device, find in self._pools.items()}
        return [
            DeviceTotals(device, pool.used_bytes(), pool.total_bytes(), pool.get_limit())
            for device, pool in pools.items()
        ]

"""CuPy: an array knows its block of the pool. The pool's own totals would ask the driver."""

from __future__ import annotations

import os
from typing import Any

from ..origin import descends_from
from .interface import VISIT_ALL, Contents, Device, DeviceBlock, DeviceTotals, Inspector


class Arrays(Inspector):
    visits = VISIT_ALL

    def knows(self, kind: type) -> bool:
        return descends_from(kind, "cupy", "ndarray")

    def contents(self, item: Any, graph_seen: dict[int, Any]) -> Contents:
        if item.base is not None:
            return Contents([item.base])
        memory = item.data.mem
        block = DeviceBlock(Device("cuda", item.data.device_id), memory.size, memory.ptr)
        return Contents(on_devices=[block] if memory.size else [])

    def device_totals(self, devices: set[Device]) -> list[DeviceTotals]:
        limit = os.environ.get("CUPY_GPU_MEMORY_LIMIT", "0")
        if limit.endswith("%"):
            return [DeviceTotals(each, share_allowed=float(limit[:-1]) / 100) for each in devices]
        return [DeviceTotals(each, allowed=int(limit)) for each in devices]

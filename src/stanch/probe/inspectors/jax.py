"""JAX: a jitted function keeps a compiled program for each shape of its arguments."""

from __future__ import annotations

import sys
from collections import Counter
from typing import Any

from ..origin import descends_from, module_of
from .interface import (
    OPTIMIZER_STATE,
    VISIT_ALL,
    Contents,
    Count,
    Device,
    DeviceBlock,
    DeviceTotals,
    Inspector,
)
from .tracing import FEWEST_TRACES, TRACES_COMPARED, Calls, innermost, traces_of

_PROGRAMS_COMPARED, _ALIKE = 16, 5
_TOTALS = ("bytes_in_use", "pool_bytes", "bytes_limit")


def _device(device: Any) -> Device:
    return Device(device.platform, device.local_hardware_id or 0)


def _calls(python_function: Any) -> Calls:
    tracer = sys.modules["jax._src.interpreters.partial_eval"].trace_to_jaxpr
    calls = []
    for reference, _, (shapes, about, *_), _ in tracer.cache_keys():
        if innermost(reference()) is python_function:
            seen = zip(about.arg_names, shapes)
            calls.append({name: f"shape {shape}" for name, shape in seen})
    return calls[-TRACES_COMPARED:]


class Functions(Inspector):
    is_counted = True

    def knows(self, kind: type) -> bool:
        return descends_from(kind, "jaxlib", "PjitFunction")

    def count(self, item: Any) -> Count | None:
        traces = item._cache_size()
        return traces_of("jax.jit", item, traces, _calls) if traces >= FEWEST_TRACES else None


class Backends(Inspector):
    is_counted = True

    def knows(self, kind: type) -> bool:
        return descends_from(kind, "jaxlib", "Client")

    def count(self, item: Any) -> Count | None:
        """Count programs only if several new ones share a name and arguments, unlike a warm-up."""
        programs = item.live_executables()  # The newest comes first.
        if len(programs) < _ALIKE:
            return None
        headings = Counter(
            program.hlo_modules()[0].to_string().partition("\n")[0]
            for program in programs[:_PROGRAMS_COMPARED]
        )
        [(heading, count)] = headings.most_common(1)
        name = heading.partition(",")[0].split()[-1].replace("jit_", "", 1)
        return Count("programs", "jax.jit", name, len(programs)) if count >= _ALIKE else None


class Arrays(Inspector):
    visits = VISIT_ALL

    def knows(self, kind: type) -> bool:
        return descends_from(kind, "jaxlib", "ArrayImpl")

    def contents(self, item: Any) -> Contents:
        if item.is_deleted():
            return Contents()
        sharding = item.sharding
        size = item.dtype.itemsize
        for length in sharding.shard_shape(item.shape):
            size *= length
        places = [_device(each) for each in sharding.addressable_devices]
        if all(place.kind == "cpu" for place in places):
            return Contents(opaque=size * len(places))
        return Contents(on_devices=[DeviceBlock(place, size, id(item)) for place in places])

    def device_totals(self, devices: set[Device]) -> list[DeviceTotals]:
        figures = {_device(d): d.memory_stats() or {} for d in sys.modules["jax"].local_devices()}
        return [
            DeviceTotals(device, *(max(0, own.get(name, 0)) for name in _TOTALS))
            for device, own in figures.items()
            if device in devices
        ]


class OptimizerStates(Inspector):
    def knows(self, kind: type) -> bool:
        return module_of(kind).startswith("optax.") and issubclass(kind, tuple)

    def role(self, item: Any, owner: Any) -> str | None:
        return OPTIMIZER_STATE

"""TensorFlow: a tf.function keeps every trace, and a graph every operation."""

from __future__ import annotations

import sys
from functools import partial
from typing import Any, Callable

from ..origin import descends_from, namespace_of
from .interface import VISIT_ALL, Contents, Count, Device, DeviceBlock, DeviceTotals, Inspector
from .tracing import FEWEST_TRACES, TRACES_COMPARED, Calls, traces_of

_FEWEST_OPERATIONS = 50


def _seen(trace: Any, name: str, value: Any) -> str:
    leaves = sys.modules["tensorflow"].nest.flatten(value)
    # Each trace has a new stand-in for an object such as a model. Its type constraint identifies
    # it.
    if any(type(leaf).__name__ == "UnknownArgument" for leaf in leaves):
        parameters = getattr(getattr(trace, "function_type", None), "parameters", {})
        return f"object {hash(parameters[name].type_constraint) if name in parameters else 0}"
    shapes = [str(leaf.shape) for leaf in leaves if hasattr(leaf, "shape")]
    plain = (int, float, str, bool, type(None))
    rest = [v if isinstance(v, plain) else id(v) for v in leaves if not hasattr(v, "shape")]
    return f"value {rest} {shapes}" if rest else f"shape {shapes}"


def _calls(function: Any, python_function: Any) -> Calls:
    code, calls = python_function.__code__, []
    names = [n for n in code.co_varnames[: code.co_argcount] if n not in ("self", "cls")]
    for trace in list(function._list_all_concrete_functions())[-TRACES_COMPARED:]:
        positional, keywords = trace.structured_input_signature
        arguments = {**dict(zip(names, positional)), **keywords}
        calls.append({name: _seen(trace, name, value) for name, value in arguments.items()})
    return calls


class Functions(Inspector):
    is_counted = True

    def knows(self, kind: type) -> bool:
        return descends_from(kind, "tensorflow", "Function")

    def native_caches(self) -> dict[str, Callable[[], object]]:
        context = namespace_of(sys.modules.get("tensorflow.python.eager.context")).get("_context")
        empty = getattr(context, "clear_kernel_cache", None)
        return {"TensorFlow's cache of eager kernels": empty} if empty else {}

    def count(self, item: Any) -> Count | None:
        traces = item.experimental_get_tracing_count()
        if traces < FEWEST_TRACES:
            return None
        return traces_of("tf.function", item.python_function, traces, partial(_calls, item))


class Graphs(Inspector):
    is_counted = True

    def knows(self, kind: type) -> bool:
        is_trace = descends_from(kind, "tensorflow", "FuncGraph")
        return descends_from(kind, "tensorflow", "Graph") and not is_trace

    def count(self, item: Any) -> Count | None:
        if item.building_function or item.version < _FEWEST_OPERATIONS:
            return None
        return Count("operations", "tf.Graph", "graph", item.version)


def _contents(item: Any, size: int, place: str) -> Contents:
    """Return the contents of an array on the device `place`, which ends like /device:GPU:0."""
    if not place:  # A variable in graph mode has none, since its memory is the session's.
        return Contents()
    kind, number = place.lower().split(":")[-2:]
    if kind == "cpu":
        return Contents(opaque=size)
    return Contents(on_devices=[DeviceBlock(Device(kind, int(number)), size, id(item))])


class _Arrays(Inspector):
    visits = VISIT_ALL

    def device_totals(self, devices: set[Device]) -> list[DeviceTotals]:
        read = sys.modules["tensorflow"].config.experimental.get_memory_info
        return [DeviceTotals(d, read(f"{d.kind.upper()}:{d.number}")["current"]) for d in devices]


class Variables(_Arrays):
    def knows(self, kind: type) -> bool:
        return descends_from(kind, "tensorflow", "BaseResourceVariable")

    def contents(self, item: Any) -> Contents:
        names = namespace_of(item)
        size = names["_shape"].num_elements() * names["_dtype"].size
        return _contents(item, size, names["_handle"].device)


class Tensors(_Arrays):
    def knows(self, kind: type) -> bool:
        return descends_from(kind, "tensorflow", "_EagerTensorBase")

    def contents(self, item: Any) -> Contents:
        """Return the tensor's memory. On the host, a release finds it among the samples."""
        found = _contents(item, item._num_elements() * item.dtype.size, item.backing_device)
        return found._replace(opaque=0, released=found.opaque)

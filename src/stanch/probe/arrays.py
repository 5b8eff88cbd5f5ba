"""What the collector cannot see of NumPy arrays and PyTorch tensors."""

from __future__ import annotations

import sys
from typing import Any

from .origin import descends_from, name_of

# A count stops at the first for one tensor, and at the second for all. recording/events.py
# has the first too.
MOST_GRAPH_NODES, _MOST_IN_ALL = 300_000, 900_000


def is_array(kind: type) -> bool:
    return descends_from(kind, "numpy", "ndarray")


def is_tensor(kind: type) -> bool:
    return descends_from(kind, "torch", "Tensor")


def _native(array: Any, name: str) -> Any:
    """Read from ndarray itself, past whatever a subclass overrides."""
    return getattr(sys.modules["numpy"].ndarray, name).__get__(array)


def base_of(array: Any) -> Any:
    return _native(array, "base")


def objects_in(array: Any) -> list[Any]:
    return list(_native(array, "flat")) if _native(array, "dtype").kind == "O" else []


def buffer_bytes(buffer: Any) -> int:
    """The size of an array or plain buffer, or 0 for anything else."""
    if issubclass(type(buffer), sys.modules["numpy"].ndarray):
        return int(_native(buffer, "nbytes"))
    return len(buffer) if type(buffer) in (bytes, bytearray) else 0


def tensor_storage(tensor: Any) -> tuple[int, int, int]:
    """Return the storage's address and size, and the bytes that this tensor shows."""
    name = "untyped_storage" if hasattr(type(tensor), "untyped_storage") else "storage"
    storage = getattr(tensor, name)()
    size = storage.size() * storage.element_size()
    return storage.data_ptr(), size, tensor.numel() * tensor.element_size()


def count_graph_nodes(tensor: Any, seen: dict[int, Any]) -> int:
    """Count the autograd nodes behind a tensor that no earlier tensor reached."""
    before = len(seen)
    waiting = [tensor.grad_fn]
    while waiting and len(seen) < min(before + MOST_GRAPH_NODES, _MOST_IN_ALL):
        node = waiting.pop()
        if node is None or id(node) in seen:
            continue
        if name_of(type(node)) != "AccumulateGrad":
            seen[id(node)] = node
            waiting.extend(following for following, _ in node.next_functions)
    return len(seen) - before

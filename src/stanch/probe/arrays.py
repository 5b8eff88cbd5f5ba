"""What the collector cannot see of NumPy arrays and PyTorch tensors."""

from __future__ import annotations

from typing import Any

from .origin import ancestry, descends_from, name_of

MOST_GRAPH_NODES = 300_000


def is_array(kind: type) -> bool:
    return descends_from(kind, "numpy", "ndarray")


def is_tensor(kind: type) -> bool:
    return descends_from(kind, "torch", "Tensor")


def _native(owner: Any, name: str) -> Any:
    """Read from the C base class, past whatever a subclass overrides."""
    for base in reversed(ancestry(type(owner))):
        if name in vars(base):
            return vars(base)[name].__get__(owner, type(owner))
    raise AttributeError(name)


def is_view(array: Any) -> bool:
    return _native(array, "base") is not None


def array_children(array: Any) -> list[Any]:
    if is_view(array):
        return [_native(array, "base")]
    if _native(array, "dtype").kind == "O":
        return list(_native(array, "flat"))
    return []


def array_bytes(array: Any) -> int:
    return int(_native(array, "nbytes"))


def buffer_bytes(base: Any) -> int:
    """The size of what a view looks into, or 0 if it is no plain buffer."""
    if is_array(type(base)):
        return array_bytes(base)
    return len(base) if type(base) in (bytes, bytearray) else 0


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
    while waiting and len(seen) < MOST_GRAPH_NODES:
        node = waiting.pop()
        if node is None or id(node) in seen:
            continue
        if name_of(type(node)) != "AccumulateGrad":
            seen[id(node)] = node
            waiting.extend(following for following, _ in node.next_functions)
    return len(seen) - before

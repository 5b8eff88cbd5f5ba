"""PyTorch: a tensor keeps its storage and its autograd graph alive, both in native memory."""

from __future__ import annotations

import sys
from typing import Any, Sequence

from ..collector import referrers_of
from ..origin import descends_from, name_of
from ..records import Narrower
from .interface import (
    DATA_SET,
    GRADIENTS,
    MOST_GRAPH_NODES,
    OLD_MODEL,
    OPTIMIZER_STATE,
    VISIT_ALL,
    WEIGHTS,
    Buffer,
    Contents,
    Device,
    DeviceBlock,
    DeviceTotals,
    Inspector,
    Layout,
)
from .ipython import shell

_MOST_GRAPH_NODES_IN_ALL = 900_000


def _storage(tensor: Any) -> Buffer | None:
    name = "untyped_storage" if hasattr(type(tensor), "untyped_storage") else "storage"
    try:
        storage = getattr(tensor, name)()
        size = storage.size() * storage.element_size()
        return Buffer(size, tensor.numel() * tensor.element_size(), address=storage.data_ptr())
    except RuntimeError:  # A sparse tensor has no storage, nor has one that wraps another.
        return None


def _users_of_storage(tensor: Any) -> int:
    """Return how many tensors use the storage, or 0 if unknown or a graph keeps this tensor."""
    count_uses = getattr(sys.modules["torch"]._C, "_storage_Use_Count", None)
    if not count_uses or tensor._use_count() != 1:
        return 0
    storage = tensor.untyped_storage()
    return int(count_uses(storage._cdata)) - 1


def _on_device(tensor: Any, buffer: Buffer | None) -> list[DeviceBlock]:
    if buffer is None or not buffer.address or tensor.device.type in ("cpu", "meta"):
        return []
    device = Device(tensor.device.type, tensor.device.index or 0)
    return [DeviceBlock(device, buffer.size, buffer.address, _users_of_storage(tensor))]


def _count_graph_nodes(tensor: Any, seen: dict[int, Any]) -> int:
    """Count the autograd nodes behind a tensor that no earlier tensor reached."""
    before = len(seen)
    waiting = [tensor.grad_fn]
    while waiting and len(seen) < min(before + MOST_GRAPH_NODES, _MOST_GRAPH_NODES_IN_ALL):
        node = waiting.pop()
        if node is None or id(node) in seen:
            continue
        if name_of(type(node)) != "AccumulateGrad":
            seen[id(node)] = node
            waiting.extend(following for following, _ in node.next_functions)
    return len(seen) - before


class Tensors(Inspector):
    visits = VISIT_ALL

    def knows(self, kind: type) -> bool:
        return descends_from(kind, "torch", "Tensor")

    def contents(self, item: Any) -> Contents:
        has_gradient = item.requires_grad and item.is_leaf and item.grad is not None
        gradient = [item.grad] if has_gradient else []
        buffer, node = _storage(item), item.grad_fn
        made = None if node is None else getattr(node, "_sequence_nr", int)()
        in_native_cycle = has_gradient and gradient[0].grad_fn is not None
        return Contents(
            gradient,
            buffer,
            made,
            on_devices=_on_device(item, buffer),
            in_native_cycle=in_native_cycle,
        )

    def layout(self, item: Any, words: Sequence[int]) -> Layout | None:
        def first_words(address: int) -> list[int]:
            return list(words[address // 8 - 1 :][:4])

        if type(item) is not sys.modules["torch"].Tensor:
            return None
        storage, native = item.untyped_storage(), first_words(item._cdata)
        found = native[2], bool(native[3]), first_words(storage._cdata)[2]
        if found != (storage._cdata, item.requires_grad, storage.data_ptr()):
            return None
        return Layout(first_words(id(item)).index(item._cdata), storage=2, graph=3, data=2)

    def native_bytes(self, item: Any) -> int:
        buffer = _storage(item) if item.device.type == "cpu" else None
        if buffer is None or _users_of_storage(item) != 1:
            return 0
        storage = item.untyped_storage()
        # A storage that cannot be resized is borrowed from another object.
        return buffer.size if storage.resizable() and not storage.is_shared() else 0

    def break_cycles(self, item: Any) -> None:
        item.grad = None

    def graph_size(self, item: Any, seen: dict[int, Any]) -> int:
        return _count_graph_nodes(item, seen)

    def device_shares(self, devices: set[Device]) -> list[DeviceTotals]:
        found = []
        for device in devices:
            module = getattr(sys.modules["torch"], device.kind)
            share = module.get_per_process_memory_fraction(device.number)
            found.append(DeviceTotals(device, share_allowed=share if share < 1 else 0))
        return found

    def role(self, item: Any, owner: Any) -> str | None:
        if descends_from(type(item), "torch", "Parameter"):
            return WEIGHTS
        return GRADIENTS if self.knows(type(owner)) and owner.grad is item else None

    def narrower(self, item: Any) -> Narrower | None:
        return Narrower("float64", "float32", 0.5) if str(item.dtype) == "torch.float64" else None

    def release(self, item: Any) -> bool:
        if item.grad_fn is None or item._base is not None:  # A view cannot be detached in place.
            return False
        item.detach_()
        return True


def _has_lost_its_model(optimizer: Any) -> bool:
    """Return whether nothing but the optimizer refers to its first parameter."""
    parameters = optimizer.param_groups[0]["params"]
    own = (parameters, optimizer.state)
    return all(
        any(each is mine for mine in own)
        for each in referrers_of(parameters[0])
        if type(each) is not tuple
    )


class Optimizers(Inspector):
    def knows(self, kind: type) -> bool:
        return descends_from(kind, "torch", "Optimizer")

    def role(self, item: Any, owner: Any) -> str | None:
        return OLD_MODEL if shell() and _has_lost_its_model(item) else OPTIMIZER_STATE


class DataSets(Inspector):
    def knows(self, kind: type) -> bool:
        return descends_from(kind, "torch", "Dataset")

    def role(self, item: Any, owner: Any) -> str | None:
        return DATA_SET

"""PyTorch: a tensor keeps its storage and its autograd graph alive, both in native memory."""

from __future__ import annotations

from typing import Any

from ..origin import descends_from, name_of
from .interface import MOST_GRAPH_NODES, VISIT_ALL, Buffer, Contents, Inspector

_MOST_GRAPH_NODES_IN_ALL = 900_000


def _storage(tensor: Any) -> Buffer | None:
    name = "untyped_storage" if hasattr(type(tensor), "untyped_storage") else "storage"
    try:
        storage = getattr(tensor, name)()
        size = storage.size() * storage.element_size()
        return Buffer(size, tensor.numel() * tensor.element_size(), address=storage.data_ptr())
    except Exception:  # a sparse tensor has none
        return None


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

    def contents(self, item: Any, graph_seen: dict[int, Any]) -> Contents:
        return Contents(graph_nodes=_count_graph_nodes(item, graph_seen), buffer=_storage(item))

    def release(self, item: Any) -> bool:
        if item.grad_fn is None or item._base is not None:  # a view cannot be detached in place
            return False
        item.detach_()
        return True

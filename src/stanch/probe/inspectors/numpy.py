"""NumPy: a view keeps its base alive, and the collector does not look into object arrays."""

from __future__ import annotations

import sys
from typing import Any

from ..origin import descends_from
from .interface import VISIT_VIEWS_AND_OBJECT_ARRAYS, Buffer, Contents, Inspector


def _native(array: Any, name: str) -> Any:
    """Read from ndarray itself, past whatever a subclass overrides."""
    return getattr(sys.modules["numpy"].ndarray, name).__get__(array)


def _bytes_in(buffer: Any) -> int:
    """The size of an array or plain buffer, or 0 for anything else."""
    if issubclass(type(buffer), sys.modules["numpy"].ndarray):
        return int(_native(buffer, "nbytes"))
    return len(buffer) if type(buffer) in (bytes, bytearray) else 0


class Arrays(Inspector):
    visits = VISIT_VIEWS_AND_OBJECT_ARRAYS
    has_items = True

    def knows(self, kind: type) -> bool:
        return descends_from(kind, "numpy", "ndarray")

    def contents(self, item: Any, graph_seen: dict[int, Any]) -> Contents:
        base = _native(item, "base")
        if base is None:
            return Contents(self.items(item))
        return Contents([base], Buffer(_bytes_in(base), _bytes_in(item), owner=base))

    def items(self, item: Any) -> list[Any]:
        return list(_native(item, "flat")) if _native(item, "dtype").kind == "O" else []

    def release(self, item: Any) -> bool:
        if not self.items(item):
            return False
        item.fill(None)
        return True

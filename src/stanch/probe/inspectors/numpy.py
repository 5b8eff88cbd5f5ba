"""NumPy: a view keeps its base alive, and the collector does not look into object arrays."""

from __future__ import annotations

import sys
from typing import Any

from ..origin import descends_from
from ..records import Narrower
from .interface import VISIT_VIEWS_AND_OBJECT_ARRAYS, Buffer, Contents, Inspector, Slots

_VALUES_READ = 4096


def _native(array: Any, name: str) -> Any:
    """Read an attribute from ndarray itself, past whatever a subclass overrides."""
    return getattr(sys.modules["numpy"].ndarray, name).__get__(array)


def _bytes_in(buffer: Any) -> int:
    """Return the size of an array or plain buffer, or 0 for anything else."""
    if issubclass(type(buffer), sys.modules["numpy"].ndarray):
        return int(_native(buffer, "nbytes"))
    return len(buffer) if type(buffer) in (bytes, bytearray) else 0


class Arrays(Inspector):
    visits = VISIT_VIEWS_AND_OBJECT_ARRAYS
    has_items = True

    def knows(self, kind: type) -> bool:
        return descends_from(kind, "numpy", "ndarray")

    def contents(self, item: Any) -> Contents:
        base = _native(item, "base")
        if base is None:
            return Contents(slots=self.slots(item))
        return Contents([base], Buffer(_bytes_in(base), _bytes_in(item), owner=base))

    def slots(self, item: Any) -> Slots:
        is_dense = _native(item, "base") is None or _native(item, "flags").forc
        if _native(item, "dtype").kind != "O" or not is_dense:
            return Slots()
        return Slots(_native(item, "__array_interface__")["data"][0], _native(item, "size"))

    def narrower(self, item: Any) -> Narrower | None:
        dtype, values = _native(item, "dtype"), _native(item, "flat")[:_VALUES_READ]
        if dtype.kind not in "fiu" or dtype.itemsize == 1:
            return None
        # Whole numbers up to 255 are taken for pixels. Zeros and ones may be a placeholder.
        if len(set(values.tolist())) > 2 and all(value in range(256) for value in values.tolist()):
            return Narrower(dtype.name, "uint8", 1 - 1 / dtype.itemsize)
        return Narrower("float64", "float32", 0.5) if dtype.name == "float64" else None

    def release(self, item: Any) -> bool:
        if _native(item, "dtype").kind != "O":
            return False
        item.fill(None)
        return True

"""Arrow, and so Datasets and pandas 3's strings: buffers lie in an allocator of Arrow's own."""

from __future__ import annotations

from typing import Any

from ..origin import descends_from
from .interface import VISIT_ALL, Contents, Inspector, Pooled


def _address(column: Any) -> int:
    array = column.chunk(column.num_chunks - 1) if hasattr(column, "num_chunks") else column
    return int(max(filter(None, array.buffers()), key=lambda buffer: buffer.size).address)


class Columns(Inspector):
    visits = VISIT_ALL

    def knows(self, kind: type) -> bool:
        return descends_from(kind, "pyarrow", "Array", "ChunkedArray", "RecordBatch", "Table")

    def contents(self, item: Any) -> Contents:
        columns = getattr(item, "columns", [item])
        return Contents(pooled=[Pooled("libarrow", c.nbytes, _address(c)) for c in columns])

"""Polars: columns lie in a jemalloc of its own, and are made by threads with no Python stack."""

from __future__ import annotations

from typing import Any

from ..origin import descends_from
from .interface import VISIT_ALL, Contents, Inspector, Pooled


class Frames(Inspector):
    visits = VISIT_ALL

    def knows(self, kind: type) -> bool:
        return descends_from(kind, "polars", "DataFrame", "Series")

    def contents(self, item: Any) -> Contents:
        return Contents(pooled=[Pooled("polars", item.estimated_size())])

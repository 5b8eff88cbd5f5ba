"""The standard library's own types, where the collector does not tell enough."""

from __future__ import annotations

import sys
from typing import Any

from ..origin import descends_from
from .interface import VISIT_ALL, Contents, Count, Inspector


class ThreadPools(Inspector):
    """A ThreadPoolExecutor starts its threads one by one, up to `max_workers`."""

    is_counted = True

    def knows(self, kind: type) -> bool:
        return descends_from(kind, "concurrent", "ThreadPoolExecutor")

    def count(self, item: Any) -> Count | None:
        return Count("pool", "executor", "pool", len(item._threads))


class TextBuffers(Inspector):
    """A StringIO gathers what is written in two lists, or from 3.12 on in a writer's string."""

    visits = VISIT_ALL

    def knows(self, kind: type) -> bool:
        return descends_from(kind, "_io", "StringIO")

    def contents(self, item: Any) -> Contents:
        if sys.version_info < (3, 12):
            return Contents(pointers=[(7,), (8,)])
        return Contents(pointers=[(7, 0)] if sys.version_info >= (3, 14) else [])

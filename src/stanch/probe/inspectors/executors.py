"""concurrent.futures: a thread pool starts its threads one by one, up to max_workers."""

from __future__ import annotations

from typing import Any

from ..origin import descends_from
from .interface import Count, Inspector


class ThreadPools(Inspector):
    is_counted = True

    def knows(self, kind: type) -> bool:
        return descends_from(kind, "concurrent", "ThreadPoolExecutor")

    def count(self, item: Any) -> Count | None:
        return Count("pool", "executor", "pool", len(item._threads))

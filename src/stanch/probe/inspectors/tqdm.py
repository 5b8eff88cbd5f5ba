"""tqdm: a bar knows how far its loop has come."""

from __future__ import annotations

import sys
from typing import Any

from ..origin import namespace_of


def _bars() -> list[Any]:
    kind = namespace_of(sys.modules.get("tqdm.std")).get("tqdm")
    return [bar for bar in getattr(kind, "_instances", ()) if namespace_of(bar).get("total")]


def bar_over(items: Any) -> list[tuple[float, float]]:
    """Return the count and the total of each bar that is `items`, or that wraps it."""
    return [(bar.n, bar.total) for bar in _bars() if bar is items or bar.iterable is items]


def bars_among(names: dict[str, Any]) -> list[tuple[float, float]]:
    """Return the count and the total of each of these bars that the job updates itself."""
    values = set(map(id, names.values()))
    return [(bar.n, bar.total) for bar in _bars() if id(bar) in values and bar.iterable is None]

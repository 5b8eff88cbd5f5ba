"""Stands in for `gc`, which would write to every object; see sampler/copy/collector.c."""

from __future__ import annotations

import gc
from typing import Any

_given: dict[str, Any] = {}


def start(given: dict[str, Any]) -> None:
    _given.update(thaw_garbage=given["thaw_garbage"], instances_of=given["instances_of"])


def collect() -> None:
    _given["thaw_garbage"]()
    gc.collect()


def instances_of(kind: type) -> list[Any]:
    """Return the instances of a type, among the objects that the collector tracks."""
    found: list[Any] = _given["instances_of"](kind)
    return found


def referrers_of(*items: object) -> list[Any]:
    """Return the objects that refer to any of the items.

    Call this only once the walk is over, since the walk relies on the order of the frozen objects.
    """
    gc.unfreeze()
    return [each for each in gc.get_referrers(*items) if each is not items]

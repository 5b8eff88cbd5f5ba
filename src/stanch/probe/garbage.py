"""Runs the cycle collector in the copy and measures what it frees."""

from __future__ import annotations

import gc
import sys
from collections import Counter
from typing import Any

from .origin import is_user_class, name_of
from .samples import Samples
from .timeout import attempt


def take_stranded(tracked: list[object]) -> list[object]:
    """Empty the sampler's list, but return what only the lost threads were holding."""
    control = [[]]  # type: ignore[var-annotated]
    alone = next(sys.getrefcount(item) for item in control)
    stranded = [item for item in tracked if sys.getrefcount(item) <= alone]
    tracked.clear()
    return stranded


def collect(samples: Samples) -> dict[str, Any] | None:
    """Return None if the copy was made in the middle of a collection."""
    phases: list[str] = []
    gc.callbacks[:] = [lambda phase, _: phases.append(phase)]
    kept = len(gc.garbage)
    samples.take_freed()
    gc.set_debug(gc.DEBUG_SAVEALL)
    attempt(gc.collect, seconds=20)
    gc.set_debug(0)
    gc.callbacks.clear()
    if not phases:
        return None

    found = {id(type(item)): type(item) for item in gc.garbage[kept:]}
    counts = Counter(id(type(item)) for item in gc.garbage[kept:])
    commonest = [found[key] for key, _ in counts.most_common(50)]
    commonest.sort(key=lambda kind: not is_user_class(kind))
    names = [name_of(kind) for kind in commonest[:3]]
    del gc.garbage[kept:], found, commonest
    if counts:
        attempt(gc.collect, seconds=20)
    return {"sites": samples.by_stack(samples.take_freed()), "types": names}

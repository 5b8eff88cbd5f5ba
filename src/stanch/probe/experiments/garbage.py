"""Clears away, in the copy, what the job no longer uses, and measures it."""

from __future__ import annotations

import gc
import sys
from collections import Counter
from typing import Any

from ..origin import is_user_class, name_of
from ..samples import Samples
from ..timeout import attempt


def take_thread_locals(held: list[object]) -> list[object]:
    """Empty the sampler's list, and return what only threads that the copy lacks were holding."""
    held[:] = {id(item): item for item in held}.values()
    control = [[]]  # type: ignore[var-annotated]
    alone = next(sys.getrefcount(item) for item in control)
    thread_locals = [item for item in held if sys.getrefcount(item) <= alone]
    held.clear()
    return thread_locals


def clear_attribute_cache(samples: Samples) -> dict[int, int]:
    """Clear Python's attribute cache, and return the growth that only sampling had caused there.

    Python caches attribute names by their address. A sampled name gets an address of its own, so it
    lingers in the cache when all the names that it stands for are long gone.
    """
    samples.take_freed()
    getattr(sys, "_clear_internal_caches", sys._clear_type_cache)()
    return samples.by_stack(samples.take_freed())


def _name_garbage() -> list[str]:
    kept = len(gc.garbage)
    gc.set_debug(gc.DEBUG_SAVEALL)
    attempt(gc.collect, seconds=20)
    found = {id(type(item)): type(item) for item in gc.garbage[kept:]}
    counts = Counter(id(type(item)) for item in gc.garbage[kept:])
    del gc.garbage[kept:]
    commonest = [found[key] for key, _ in counts.most_common(50)]
    commonest.sort(key=lambda kind: not is_user_class(kind))
    return [name_of(kind) for kind in commonest[:3]]


def collect(samples: Samples, with_names: bool) -> dict[str, Any] | None:
    """Collect garbage and return what was freed, or None if the copy was made during a collection.

    The sampler has frozen all objects but those that may be garbage.
    """
    phases: list[str] = []
    gc.callbacks[:] = [lambda phase, _: phases.append(phase)]
    names = _name_garbage() if with_names else []  # Naming takes a collection of its own.
    gc.set_debug(0)
    attempt(gc.collect, seconds=20)
    gc.callbacks.clear()
    return {"sites": samples.by_stack(samples.take_freed()), "types": names} if phases else None

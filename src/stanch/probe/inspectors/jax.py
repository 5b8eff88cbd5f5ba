"""JAX: a jitted function keeps a compiled program for each shape of its arguments."""

from __future__ import annotations

import sys
from typing import Any

from ..origin import descends_from
from .interface import Count, Inspector
from .tracing import FEWEST_TRACES, TRACES_COMPARED, Calls, innermost, traces_of


def _calls(python_function: Any) -> Calls:
    tracer = sys.modules["jax._src.interpreters.partial_eval"].trace_to_jaxpr
    calls = []
    for reference, _, (shapes, about, *_), _ in tracer.cache_keys():
        if innermost(reference()) is python_function:
            seen = zip(about.arg_names, shapes)
            calls.append({name: f"shape {shape}" for name, shape in seen})
    return calls[-TRACES_COMPARED:]


class Functions(Inspector):
    is_counted = True

    def knows(self, kind: type) -> bool:
        return descends_from(kind, "jaxlib", "PjitFunction")

    def count(self, item: Any) -> Count | None:
        traces = item._cache_size()
        return traces_of("jax.jit", item, traces, _calls) if traces >= FEWEST_TRACES else None

"""JAX: a jitted function keeps a compiled program for each shape of its arguments."""

from __future__ import annotations

import sys
from typing import Any

from ..origin import descends_from, module_of
from .interface import OPTIMIZER_STATE, VISIT_ALL, Contents, Count, Inspector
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


class Arrays(Inspector):
    visits = VISIT_ALL

    def knows(self, kind: type) -> bool:
        return descends_from(kind, "jaxlib", "ArrayImpl")

    def contents(self, item: Any, graph_seen: dict[int, Any]) -> Contents:
        is_here = not item.is_deleted() and all(d.platform == "cpu" for d in item.devices())
        return Contents(opaque=item.nbytes if is_here else 0)


class OptimizerStates(Inspector):
    def knows(self, kind: type) -> bool:
        return module_of(kind).startswith("optax.") and issubclass(kind, tuple)

    def role(self, item: Any, owner: Any) -> str | None:
        return OPTIMIZER_STATE

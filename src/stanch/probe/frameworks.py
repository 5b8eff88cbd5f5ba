"""Counts that frameworks keep themselves: traces of a function, operations of a graph.

These read private state. A reader that fails, on a version that it does not know,
is left out and the general diagnosis stands.
"""

from __future__ import annotations

import sys
from functools import partial
from typing import Any, Callable, Dict, Optional

from .origin import descends_from
from .timeout import attempt
from .tree import HolderTree
from .walk import HeapWalk

Reading = Optional[Dict[str, Any]]
_FEWEST_TRACES = 3
_FEWEST_OPERATIONS = 50
_TRACES_COMPARED = 40


def _traces(function: Any, count: int, calls: list[dict[str, str]]) -> dict[str, Any]:
    """Each of `calls` maps an argument's name to what a trace saw of it."""
    code = getattr(function, "__code__", None)
    variety = {name: len({call.get(name) for call in calls}) for name in (calls or [{}])[-1]}
    most = max(variety.values(), default=0)
    changing = [name for name, seen in variety.items() if seen > max(1, most * 0.7)]
    return {
        "kind": "traces",
        "name": str(getattr(function, "__name__", "function")),
        "count": count,
        "arguments": changing,
        "by_shape": any(calls[-1][name].startswith("shape") for name in changing),
        "place": code and {"file": code.co_filename, "line": code.co_firstlineno},
    }


def _seen_by_tensorflow(value: Any) -> str:
    leaves = sys.modules["tensorflow"].nest.flatten(value)
    shapes = [str(leaf.shape) for leaf in leaves if hasattr(leaf, "shape")]
    plain = (int, float, str, bool, type(None))
    rest = [v if isinstance(v, plain) else id(v) for v in leaves if not hasattr(v, "shape")]
    return f"value {rest} {shapes}" if rest else f"shape {shapes}"


def _tensorflow_calls(function: Any, python_function: Any) -> list[dict[str, str]]:
    code, calls = python_function.__code__, []
    names = [n for n in code.co_varnames[: code.co_argcount] if n not in ("self", "cls")]
    for trace in list(function._list_all_concrete_functions())[-_TRACES_COMPARED:]:
        positional, keywords = trace.structured_input_signature
        arguments = {**dict(zip(names, positional)), **keywords}
        calls.append({name: _seen_by_tensorflow(v) for name, v in arguments.items()})
    return calls


def _innermost(function: Any) -> Any:
    for _ in range(8):
        function = getattr(function, "__wrapped__", function)
    return function


def _tensorflow_function(function: Any) -> Reading:
    count = function.experimental_get_tracing_count()
    if count < _FEWEST_TRACES:
        return None
    inner = _innermost(function.python_function)
    try:
        calls = _tensorflow_calls(function, inner)
    except Exception:
        calls = []
    return {**_traces(inner, count, calls), "framework": "tf.function"}


def _jax_calls(inner: Any) -> list[dict[str, str]]:
    tracer = sys.modules["jax._src.interpreters.partial_eval"].trace_to_jaxpr
    calls = []
    for reference, _, (shapes, about, *_), _ in tracer.cache_keys():
        if _innermost(reference()) is inner:
            seen = zip(about.arg_names, shapes)
            calls.append({name: f"shape {shape}" for name, shape in seen})
    return calls[-_TRACES_COMPARED:]


def _jax_function(function: Any) -> Reading:
    count, inner = function._cache_size(), _innermost(function)
    if count < _FEWEST_TRACES:
        return None
    try:
        calls = _jax_calls(inner)
    except Exception:
        calls = []
    return {**_traces(inner, count, calls), "framework": "jax.jit"}


def _tensorflow_graph(graph: Any) -> Reading:
    if graph.building_function or graph.version < _FEWEST_OPERATIONS:
        return None
    return {
        "kind": "operations",
        "framework": "tf.Graph",
        "name": "graph",
        "count": graph.version,
    }


def _thread_pool(pool: Any) -> Reading:
    """It starts its threads one by one, up to max_workers."""
    return {"kind": "pool", "framework": "executor", "name": "pool", "count": len(pool._threads)}


def _reader_for(kind: type) -> Callable[[Any], Reading] | None:
    if descends_from(kind, "concurrent", "ThreadPoolExecutor"):
        return _thread_pool
    if descends_from(kind, "tensorflow", "Function"):
        return _tensorflow_function
    if descends_from(kind, "tensorflow", "Graph"):
        return None if descends_from(kind, "tensorflow", "FuncGraph") else _tensorflow_graph
    return _jax_function if descends_from(kind, "jaxlib", "PjitFunction") else None


def read_counters(walk: HeapWalk, tree: HolderTree) -> list[dict[str, Any]]:
    counters = []
    for instances in walk.noted.values():
        reader = _reader_for(type(walk.item(instances[0])))
        for index in instances if reader else ():
            reading = attempt(lambda: reader(walk.item(index)), seconds=2)  # type: ignore[misc]  # noqa: B023
            if reading is not None:
                identity = id(walk.item(index))
                counters.append({**reading, "key": tree.want(index).key, "id": identity})
    return counters


def versions_of(packages: list[str]) -> dict[str, str]:
    found = {
        name: attempt(partial(getattr, sys.modules[name], "__version__"), seconds=1)
        for name in packages
        if name in sys.modules
    }
    found["python"] = sys.version.split()[0]
    return {name: str(v)[:40] if isinstance(v, str) else "unknown" for name, v in found.items()}

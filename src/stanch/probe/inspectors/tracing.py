"""Counts traces, for the libraries that compile a function anew for each kind of argument."""

from __future__ import annotations

from typing import Any, Callable, Dict, List

from ..failures import Counted
from ..records import Place
from .interface import Count

# Each trace has a text for each argument, which begins with "shape" if the trace saw only a shape.
Calls = List[Dict[str, str]]
FEWEST_TRACES = 3
TRACES_COMPARED = 40


def traces_of(framework: str, wrapper: Any, count: int, read: Callable[[Any], Calls]) -> Count:
    """Return a function's count of traces. `read` is given the function without its decorators."""
    function = innermost(wrapper)
    calls: Calls = []
    with Counted():  # The count is of use even without the arguments.
        calls = read(function)
    code = getattr(function, "__code__", None)
    variety = {name: len({call.get(name) for call in calls}) for name in (calls or [{}])[-1]}
    most = max(variety.values(), default=0)
    changing = [name for name, seen in variety.items() if seen > max(1, most * 0.7)]
    return Count(
        "traces",
        framework,
        str(getattr(function, "__name__", "function")),
        count,
        arguments=changing,
        by_shape=any(calls[-1][name].startswith("shape") for name in changing),
        place=code and Place(code.co_filename, code.co_firstlineno),
    )


def innermost(function: Any) -> Any:
    for _ in range(8):
        function = getattr(function, "__wrapped__", function)
    return function

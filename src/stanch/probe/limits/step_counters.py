"""Reads the job's own counters of steps, so that growth can be given by the step."""

from __future__ import annotations

import ast
import re
from types import GeneratorType
from typing import Any

from ..collector import instances_of
from ..holders.counters import Counts
from ..origin import is_user_file, name_of, namespace_of
from .accesses import last_name
from .scopes import CodeIndex, Scope

# Only numbers under such names leave the job: they count work, and are not its data.
_COUNTS_WORK = re.compile(
    r"step|iter|update|batch|frame|episode|epoch|round|^(i|t|it|n|age)$", re.I
)
_MOST_COUNTERS = 24


def _counted(scope: Scope) -> list[ast.expr]:
    """Return the counters of work: what `x += ...` adds to, and the indexes of loops."""
    found: list[ast.expr] = []
    for node in (node for statement in scope.body for node in ast.walk(statement)):
        if isinstance(node, ast.AugAssign) and isinstance(node.op, ast.Add):
            found.append(node.target)
        elif isinstance(node, ast.For):
            counter = last_name(vars(node.iter).get("func", node.iter))
            is_index = re.search("step|iter|epoch", last_name(node.target))
            if is_index or counter in ("range", "trange", "count", "tqdm"):
                found.append(node.target)
            elif counter == "enumerate" and isinstance(node.target, ast.Tuple):
                found.append(node.target.elts[0])
    return [target for target in found if _COUNTS_WORK.search(last_name(target))]


def _attribute(owner: Any, name: str, scope: Scope) -> Any:
    """Return a counter's value. In `step` it is summed over all of a worker's environments."""
    if scope.name != "step":
        return namespace_of(owner).get(name)
    kind = type(owner)
    counts = [namespace_of(env).get(name) for env in instances_of(kind) if type(env) is kind]
    return sum(count for count in counts if type(count) is int)


def read_steps(code: CodeIndex, of_libraries: Counts) -> dict[str, int]:
    values: dict[str, Any] = {}
    for _, count in of_libraries:
        if count.kind == "steps":
            values.setdefault(count.name, count.value)
    generators = instances_of(GeneratorType)
    for generator in [g for g in generators if is_user_file(g.gi_code.co_filename)][:20]:
        if generator.gi_frame is not None:  # A generator that feeds the loop may count for it.
            code.add_owner(generator)
    for scope in code.user_scopes:
        for target in _counted(scope):
            name = last_name(target)
            if isinstance(target, ast.Attribute):
                owner = scope.find(target.value)
                values[f"{name_of(type(owner))}.{name}"] = _attribute(owner, name, scope)
            elif scope.has_frame:
                where = "global" if scope.name == "<module>" else f"{scope.name}() local"
                values[f"{where} {name}"] = scope.evaluate(target)
    counts = [(name, v) for name, v in values.items() if type(v) is int and 0 <= v < 2**63]
    return dict(counts[:_MOST_COUNTERS])

"""Adds what RL libraries know of a holder: a buffer's capacity, or an episode's length."""

from __future__ import annotations

import ast
from functools import partial
from typing import Any, Iterator

from ..heap.walk import ROOT, HeapWalk
from ..holders.tree import TreeNode
from ..inspectors import inspector_for
from ..origin import ancestry, class_namespace, is_user_file, name_of, namespace_of
from ..records import Ceiling, Episode, Place
from ..timeout import attempt
from .scopes import CodeIndex

_OWNERS_READ = 12


def _owners(walk: HeapWalk, node: TreeNode) -> Iterator[Any]:
    index = node.objects[-1]
    for _ in range(_OWNERS_READ):
        index = walk.parent(index)
        if index == ROOT:
            return
        yield walk.item(index)


def _is_reserved(node: TreeNode) -> bool:
    return any(sample.untouched for sample in node.samples)


def _read_buffer(walk: HeapWalk, node: TreeNode) -> None:
    capacities = (inspector_for(type(owner)).capacity(owner) for owner in _owners(walk, node))
    capacity = next(filter(None, capacities), None)
    if capacity and 0 < capacity.level <= 1.1 * capacity.limit and node.ceiling is None:
        # A preallocated array's pages tell its full size more exactly than a count does.
        if _is_reserved(node):
            node.setting = f"{capacity.rule} of {capacity.limit:,}"
        else:
            node.guards = [Ceiling(int(capacity.level), int(capacity.limit), capacity.rule)]


def _episode_behind(walk: HeapWalk, node: TreeNode) -> tuple[int, Any] | None:
    """Return the length of the unfinished episode that this holder serves, and its time limit."""
    path = "".join(step.label for step in reversed(node.lineage()))
    episodes = (inspector_for(type(o)).episode(o, path, walk.frames) for o in _owners(walk, node))
    return next(filter(None, episodes), None)


def _never_ends(result: ast.Return) -> bool:
    """Return whether a `return` of `step` has a plain False for each flag that ends an episode."""
    flags = result.value.elts[2:-1] if isinstance(result.value, ast.Tuple) else []
    values = [value for flag in flags for value in vars(flag).get("values", [flag])]
    return bool(values) and all(vars(value).get("value") is False for value in values)


def _step_of_environment(code: CodeIndex, walk: HeapWalk) -> list[Place]:
    """Return the lines of the user's environment that could end an episode."""
    candidates = []
    for instances in walk.noted.values():
        kind = type(walk.item(instances[0]))
        methods = {k: v for base in ancestry(kind)[::-1] for k, v in class_namespace(base).items()}
        step = getattr(methods.get("step"), "__code__", None)
        if step is None or "reset" not in methods or not is_user_file(step.co_filename):
            continue
        body = next((scope.body for scope in code.user_scopes if scope.code is step), [])
        returns = [n for part in body for n in ast.walk(part) if isinstance(n, ast.Return)]
        last = max(filter(_never_ends, returns), key=lambda n: n.lineno, default=None)
        is_endless = last is not None
        last = last or max(returns, key=lambda n: n.lineno, default=None)
        lines = [*([last.lineno] if last else []), step.co_firstlineno]
        function = f"{name_of(kind)}.step"
        places = [Place(step.co_filename, n, function) for n in lines]
        is_wrapper = "env" in namespace_of(walk.item(instances[0]))
        candidates.append(((is_endless, not is_wrapper), places))
    return max(candidates, key=lambda candidate: candidate[0])[1] if candidates else []


def _read_episode(code: CodeIndex, walk: HeapWalk, node: TreeNode) -> None:
    episode = _episode_behind(walk, node)
    if episode is None:
        return
    steps, horizon = episode
    node.episode = Episode(steps, _step_of_environment(code, walk))
    # A time limit with fewer steps done belongs to another environment, such as one for evaluation.
    own_limits = [limit for limit in time_limits(walk) if limit.level >= steps]
    node.guards = [Ceiling(steps, horizon, "horizon")] if type(horizon) is int else own_limits
    node.unread_guard = None


def time_limits(walk: HeapWalk) -> list[Ceiling]:
    """Return the time limits of the episodes that are under way."""
    firsts = [walk.item(instances[0]) for instances in walk.noted.values()]
    return list(filter(None, (inspector_for(type(item)).time_limit(item) for item in firsts)))


def read_learners(
    code: CodeIndex, walk: HeapWalk, nodes: list[TreeNode], suspects: list[TreeNode]
) -> None:
    for node in [*suspects, *filter(_is_reserved, nodes)]:
        attempt(partial(_read_buffer, walk, node), seconds=1)
    for node in suspects:
        attempt(partial(_read_episode, code, walk, node), seconds=1)

"""Reads what RL libraries know of a holder: a buffer's capacity, or an episode's length.

These read private state. On a version that lacks it they raise, and add nothing.
"""

from __future__ import annotations

import ast
from functools import partial
from typing import Any, Iterator

from .origin import ancestry, class_namespace, descends_from, is_user_file, name_of, namespace_of
from .scopes import CodeIndex
from .timeout import attempt
from .tree import TreeNode
from .walk import ROOT, HeapWalk

_OWNERS_READ = 12


def _owners(walk: HeapWalk, node: TreeNode) -> Iterator[Any]:
    index = node.objects[-1]
    for _ in range(_OWNERS_READ):
        index = walk.parent(index)
        if index == ROOT:
            return
        yield walk.item(index)


def _capacity(buffer: Any) -> tuple[int, int, str] | None:
    """How full it is, its limit, and the setting's name."""
    kind, names = type(buffer), namespace_of(buffer)
    if descends_from(kind, "stable_baselines3", "ReplayBuffer"):
        size = names["buffer_size"]
        envs = names["n_envs"]  # its own buffer_size is the user's divided by these
        return (size if names["full"] else names["pos"]) * envs, size * envs, "buffer_size"
    if descends_from(kind, "ray", "EpisodeReplayBuffer"):
        # It never evicts its only episode, so an endless one outgrows the capacity.
        is_enforced = len(names["episodes"]) > 1
        return (names["_num_timesteps"], names["capacity"], "capacity") if is_enforced else None
    if descends_from(kind, "ray", "ReplayBuffer"):
        if "_maxsize" in names:  # before Ray 1.7
            return len(names["_storage"]), names["_maxsize"], "buffer_size"
        return min(names["_num_timesteps_added"], names["capacity"]), names["capacity"], "capacity"
    return None


def _is_reserved(node: TreeNode) -> bool:
    return any(sample.untouched for sample in node.samples)


def _read_buffer(walk: HeapWalk, node: TreeNode) -> None:
    capacity = next(filter(None, map(_capacity, _owners(walk, node))), None)
    if capacity and 0 < capacity[0] <= 1.1 * capacity[1] and "ceiling" not in node.facts:
        level, limit, rule = capacity
        if _is_reserved(node):  # its pages tell its full size more exactly than a count does
            node.facts["setting"] = f"{rule} of {limit:,}"
        else:
            node.facts["guards"] = [{"level": int(level), "limit": int(limit), "rule": rule}]


def _episode_behind(walk: HeapWalk, node: TreeNode) -> tuple[int, Any] | None:
    """The length of the unfinished episode that this holder serves, and its time limit."""
    path = "".join(step.label for step in reversed(node.lineage()))
    if "._ongoing_episodes_for_metrics" in path:
        runner = next(o for o in _owners(walk, node) if descends_from(type(o), "ray", "EnvRunner"))
        ongoing = namespace_of(runner)["_ongoing_episodes_for_metrics"].values()
        return max(sum(map(len, chunks)) for chunks in ongoing), None
    for owner in _owners(walk, node):  # RLlib's old sampler
        if descends_from(type(owner), "ray", "MultiAgentEpisode"):
            runs = [f for f in walk.frames if f.f_code.co_name == "_env_runner"]
            return owner.length, runs[0].f_locals["horizon"] if runs else None
    return None


def _never_ends(result: ast.Return) -> bool:
    """Whether it returns a plain False where the end of an episode is told."""
    flags = result.value.elts[2:-1] if isinstance(result.value, ast.Tuple) else []
    values = [value for flag in flags for value in vars(flag).get("values", [flag])]
    return bool(values) and all(vars(value).get("value") is False for value in values)


def _step_of_environment(code: CodeIndex, walk: HeapWalk) -> list[dict[str, Any]]:
    """The lines of the user's environment that could end an episode."""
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
        places = [{"file": step.co_filename, "line": n, "function": function} for n in lines]
        is_wrapper = "env" in namespace_of(walk.item(instances[0]))
        candidates.append(((is_endless, not is_wrapper), places))
    return max(candidates, key=lambda candidate: candidate[0])[1] if candidates else []


def _read_episode(code: CodeIndex, walk: HeapWalk, node: TreeNode) -> None:
    episode = _episode_behind(walk, node)
    if episode is None:
        return
    steps, horizon = episode
    node.facts["episode"] = {"steps": steps, "environment": _step_of_environment(code, walk)}
    guards = [{"level": steps, "limit": horizon, "rule": "horizon"}]
    # A younger one is another environment's, such as that for evaluation.
    own_limits = [limit for limit in time_limits(walk) if limit["level"] >= steps]
    node.facts["guards"] = guards if type(horizon) is int else own_limits
    node.facts.pop("unread_guard", None)


def time_limits(walk: HeapWalk) -> list[dict[str, Any]]:
    """Gymnasium's TimeLimit wrapper ends an episode, however long it has run."""
    wrappers = [walk.item(instances[0]) for instances in walk.noted.values()]
    states = [namespace_of(w) for w in wrappers if name_of(type(w)) == "TimeLimit"]
    return [
        {
            "level": s["_elapsed_steps"],
            "limit": s["_max_episode_steps"],
            "rule": "max_episode_steps",
        }
        for s in states
        if s.get("_elapsed_steps")
    ]


def read_learners(
    code: CodeIndex, walk: HeapWalk, nodes: list[TreeNode], suspects: list[TreeNode]
) -> None:
    for node in [*suspects, *filter(_is_reserved, nodes)]:
        attempt(partial(_read_buffer, walk, node), seconds=1)
    for node in suspects:
        attempt(partial(_read_episode, code, walk, node), seconds=1)

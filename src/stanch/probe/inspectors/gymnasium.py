"""Gymnasium: the TimeLimit wrapper ends an episode, whatever the environment says."""

from __future__ import annotations

from typing import Any

from ..origin import descends_from, is_user_class, name_of, namespace_of
from ..records import Ceiling
from .interface import Inspector


class TimeLimits(Inspector):
    is_counted = True

    def knows(self, kind: type) -> bool:
        is_users_copy = name_of(kind) == "TimeLimit" and is_user_class(kind)
        return descends_from(kind, "gymnasium", "TimeLimit") or is_users_copy

    def time_limit(self, item: Any) -> Ceiling | None:
        names = namespace_of(item)
        steps = names.get("_elapsed_steps")
        return Ceiling(steps, names["_max_episode_steps"], "max_episode_steps") if steps else None

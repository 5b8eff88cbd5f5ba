"""Stable-Baselines3: an algorithm counts its steps, and a replay buffer has a size."""

from __future__ import annotations

from typing import Any

from ..origin import descends_from, name_of, namespace_of
from ..records import Ceiling
from .interface import Count, Inspector


class Algorithms(Inspector):
    is_counted = True

    def knows(self, kind: type) -> bool:
        return descends_from(kind, "stable_baselines3", "BaseAlgorithm")

    def count(self, item: Any) -> Count | None:
        name = f"{name_of(type(item))}.num_timesteps"
        return Count("steps", "stable_baselines3", name, namespace_of(item)["num_timesteps"])


class ReplayBuffers(Inspector):
    def knows(self, kind: type) -> bool:
        return descends_from(kind, "stable_baselines3", "ReplayBuffer")

    def capacity(self, item: Any) -> Ceiling | None:
        names = namespace_of(item)
        size = names["buffer_size"]
        envs = names["n_envs"]  # its own buffer_size is the user's divided by these
        return Ceiling((size if names["full"] else names["pos"]) * envs, size * envs, "buffer_size")

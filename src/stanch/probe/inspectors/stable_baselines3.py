"""Stable-Baselines3: an algorithm counts its steps, and a replay buffer has a size."""

from __future__ import annotations

from types import FrameType
from typing import Any

from ..origin import descends_from, name_of, namespace_of
from ..records import Ceiling, Progress
from .interface import REPLAY_BUFFER, Count, Inspector, names_in


class Algorithms(Inspector):
    is_counted = True

    def knows(self, kind: type) -> bool:
        return descends_from(kind, "stable_baselines3", "BaseAlgorithm")

    def count(self, item: Any) -> Count | None:
        name = f"{name_of(type(item))}.num_timesteps"
        return Count("steps", "stable_baselines3", name, namespace_of(item)["num_timesteps"])

    def progress(self, frame: FrameType) -> list[Progress]:
        names = names_in(frame, "stable_baselines3", "learn")
        # Each algorithm's own `learn` calls the one in common/.
        if not names or "/common/" not in frame.f_code.co_filename:
            return []
        return [Progress("timestep", names["self"].num_timesteps, names["total_timesteps"])]


class ReplayBuffers(Inspector):
    def knows(self, kind: type) -> bool:
        return descends_from(kind, "stable_baselines3", "ReplayBuffer")

    def role(self, item: Any, owner: Any) -> str | None:
        return REPLAY_BUFFER

    def capacity(self, item: Any) -> Ceiling | None:
        names = namespace_of(item)
        size = names["buffer_size"]
        envs = names["n_envs"]  # The buffer's own `buffer_size` is the user's divided by this.
        return Ceiling((size if names["full"] else names["pos"]) * envs, size * envs, "buffer_size")

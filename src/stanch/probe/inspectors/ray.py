"""Ray and RLlib: a worker holds its actor, and replay buffers and runners hold episodes."""

from __future__ import annotations

import sys
from types import FrameType
from typing import Any

from ..origin import descends_from, name_of, namespace_of
from ..records import Ceiling
from .interface import REPLAY_BUFFER, VISIT_ALL, Contents, Inspector


class Actors(Inspector):
    def roots(self) -> dict[str, Any]:
        homes = [sys.modules.get(name) for name in ("ray._private.worker", "ray.worker")]
        workers = [namespace_of(home).get("global_worker") for home in homes]
        tables = [namespace_of(worker).get("actors") for worker in workers]
        actors = [actor for table in tables if type(table) is dict for actor in table.values()]
        return {f"actor {name_of(type(actor))}": actor for actor in actors}


class ObjectRefs(Inspector):
    visits = VISIT_ALL

    def knows(self, kind: type) -> bool:
        return descends_from(kind, "ray", "ObjectRef", "ObjectID")

    def contents(self, item: Any) -> Contents:
        return Contents(is_object_ref=True)


class ReplayBuffers(Inspector):
    def knows(self, kind: type) -> bool:
        return descends_from(kind, "ray", "EpisodeReplayBuffer", "ReplayBuffer")

    def role(self, item: Any, owner: Any) -> str | None:
        return REPLAY_BUFFER

    def capacity(self, item: Any) -> Ceiling | None:
        names = namespace_of(item)
        if descends_from(type(item), "ray", "EpisodeReplayBuffer"):
            # It never evicts its only episode, so an endless one outgrows the capacity.
            if len(names["episodes"]) <= 1:
                return None
            return Ceiling(names["_num_timesteps"], names["capacity"], "capacity")
        if "_maxsize" in names:  # Ray had this name before 1.7.
            return Ceiling(len(names["_storage"]), names["_maxsize"], "buffer_size")
        limit = names["capacity"]
        return Ceiling(min(names["_num_timesteps_added"], limit), limit, "capacity")


class Episodes(Inspector):
    def knows(self, kind: type) -> bool:
        return descends_from(kind, "ray", "EnvRunner", "MultiAgentEpisode")

    def episode(self, item: Any, path: str, frames: list[FrameType]) -> tuple[int, Any] | None:
        is_runner = descends_from(type(item), "ray", "EnvRunner")
        if is_runner != ("._ongoing_episodes_for_metrics" in path):
            return None
        if is_runner:
            ongoing = namespace_of(item)["_ongoing_episodes_for_metrics"].values()
            return max(sum(map(len, chunks)) for chunks in ongoing), None
        # RLlib's old API runs episodes in a function of this name.
        runs = [frame for frame in frames if frame.f_code.co_name == "_env_runner"]
        return item.length, runs[0].f_locals["horizon"] if runs else None

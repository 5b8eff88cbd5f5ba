"""A Ray driver of stanch's own, which relays the doctor's calls to an actor on each node.

Messages pass as MessagePack over stdin and stdout. It ends when stdin closes, and Ray then
ends its actors.
"""

from __future__ import annotations

import logging
import os
import sys
import threading
from concurrent.futures import Future
from typing import Any

import msgpack
import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

_NOT_WORK = ("memory", "object_store_memory", "node:", "bundle")


def _busy_nodes(nodes: list[dict[str, Any]], jobs: list[str]) -> set[str]:
    """Return the busy nodes. An actor on an idle one would keep the autoscaler from removing it."""
    try:
        state = ray._private.state
        free = state.available_resources_per_node()
        busy = {
            node["NodeID"]
            for node in nodes
            for name, amount in node["Resources"].items()
            if not name.startswith(_NOT_WORK) and free.get(node["NodeID"], {}).get(name, 0) < amount
        }
        for job in jobs:
            actors = state.actors(job_id=ray.JobID(bytes.fromhex(job)), actor_state_name="ALIVE")
            busy |= {actor["Address"]["NodeID"] for actor in actors.values()}
        return busy
    except Exception:  # These calls are private to Ray.
        return {node["NodeID"] for node in nodes}


class Bridge:
    def __init__(self, address: str, agent_source: str, host_source: str) -> None:
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR, namespace="stanch")
        # The class is put in a module that does not exist, so that Ray sends it by value.
        names: dict[str, Any] = {"__name__": "stanch_agent"}
        exec(agent_source, names)
        self._agent = ray.remote(num_cpus=0, enable_task_events=False)(
            type("StanchAgent", (names["Agent"],), {})
        )
        self._host_source = host_source
        self._actors: dict[str, Any] = {}

    def nodes(self, jobs: list[str]) -> list[dict[str, Any]]:
        alive = [node for node in ray.nodes() if node["Alive"]]
        busy, here = _busy_nodes(alive, jobs), ray.get_runtime_context().get_node_id()
        return [
            {
                "id": node["NodeID"],
                "hostname": node["NodeManagerHostname"],
                "is_busy": node["NodeID"] in busy,
                "is_here": node["NodeID"] == here,
            }
            for node in alive
        ]

    def run(self, node: str, request: bytes) -> Any:
        if node not in self._actors:
            on_node = NodeAffinitySchedulingStrategy(node, soft=False)
            self._actors[node] = self._agent.options(scheduling_strategy=on_node).remote(
                self._host_source
            )
        return self._actors[node].run.remote(request).future()

    def leave(self, node: str) -> None:
        if node in self._actors:
            ray.kill(self._actors.pop(node))


def main() -> None:
    # Whatever Ray prints must stay out of the replies.
    replies, lock = os.fdopen(os.dup(1), "wb"), threading.Lock()
    os.dup2(2, 1)

    def reply(number: int, failure: BaseException | None, result: Any = None) -> None:
        reason = failure and f"{type(failure).__name__}: {failure}"
        body = msgpack.packb([number, reason, result])
        with lock:
            replies.write(len(body).to_bytes(4, "little") + body)
            replies.flush()

    def reply_later(number: int, future: Future[Any]) -> None:
        future.add_done_callback(
            lambda done: reply(
                number, done.exception(), None if done.exception() else done.result()
            )
        )

    bridge = None
    while header := sys.stdin.buffer.read(4):
        body = sys.stdin.buffer.read(int.from_bytes(header, "little"))
        number, name, arguments = msgpack.unpackb(body)
        try:
            if name == "connect":
                bridge = Bridge(*arguments)
                reply(number, None)
            elif name == "run":
                reply_later(number, getattr(bridge, name)(*arguments))
            else:
                reply(number, None, getattr(bridge, name)(*arguments))
        except Exception as error:
            reply(number, error)


if __name__ == "__main__":
    main()

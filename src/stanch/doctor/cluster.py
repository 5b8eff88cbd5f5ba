"""Watches the nodes of each Ray cluster that the job connects to, one thread a node."""

import contextlib
import os
import threading
import time
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from stanch.cluster.drivers import Driver, drivers_among
from stanch.cluster.link import Link, UnreachableError
from stanch.cluster.node import RayNode
from stanch.collect.system import proc
from stanch.collect.system.host import LOCAL
from stanch.doctor.parts import Parts
from stanch.doctor.remedies.heal import Healer
from stanch.doctor.watch import Watch
from stanch.recording.events import End
from stanch.supervise.supervisor import Supervisor
from stanch.units import Share

_LOOKING_SECONDS = 2
_IDLE_SECONDS = 30  # An idle node is left after this long, and a failed one is tried again.
_SECONDS_TO_WIND_UP = 5
_MOST_FAILURES = 10
_LONGEST_LOOK = 15  # This is the longest wait between looks at a node that runs other jobs.
_NODES_AT_FULL_PACE = 4


@dataclass
class _NodeWatch:
    """One period of watching a node, which lasts while the job has work there."""

    thread: threading.Thread
    over: threading.Event
    last_busy: float
    is_dead: bool = False
    ended: float | None = None


@dataclass
class _Cluster:
    link: Link
    jobs: set[str]
    failures: int = 0
    watches: dict[str, _NodeWatch] = field(default_factory=dict)
    names: dict[str, str] = field(default_factory=dict)


class ClusterWatch:
    def __init__(
        self,
        supervisor: Supervisor,
        parts: Parts,
        limit: int | Share | None,
        local: Watch,
        heal: bool,
    ) -> None:
        self._supervisor = supervisor
        self._parts = parts
        self._limit = limit
        self._local = local
        self._heal = heal
        self._clusters: dict[str, _Cluster] = {}
        self._given_up: set[str] = set()
        self._is_stopped = False

    def run(self, ended: threading.Event) -> None:
        while not ended.wait(_LOOKING_SECONDS):
            for driver in drivers_among(self._local.pids()):
                self._local.set_outside_raylet(driver.raylet)
                self._follow(driver)
            for address, cluster in list(self._clusters.items()):
                try:
                    self._update_watches(cluster)
                    cluster.failures = 0
                except UnreachableError as error:
                    cluster.failures += 1  # Ray's control store may be restarting.
                    if cluster.failures >= _MOST_FAILURES:
                        self._give_up(address, error)

    def _node_watches(self) -> list[_NodeWatch]:
        return [
            v for cluster in list(self._clusters.values()) for v in list(cluster.watches.values())
        ]

    def _crowding(self) -> float:
        """Return how much to slow each node's loop, since all share this machine's CPU."""
        return max(1, len(self._node_watches()) / _NODES_AT_FULL_PACE)

    def stop(self) -> None:
        """Stop all watches. Another thread calls this and `close`, since `run` may be blocked."""
        self._is_stopped = True
        for node_watch in self._node_watches():
            node_watch.over.set()

    def close(self) -> None:
        watches, deadline = self._node_watches(), time.monotonic() + _SECONDS_TO_WIND_UP
        for node_watch in watches:
            node_watch.thread.join(max(0, deadline - time.monotonic()))
        for cluster in list(self._clusters.values()):
            cluster.link.close()
        for node_watch in watches:
            node_watch.thread.join(_SECONDS_TO_WIND_UP)

    def _follow(self, driver: Driver) -> None:
        if driver.address in self._clusters:
            self._clusters[driver.address].jobs.add(driver.job)
        elif driver.address not in self._given_up:
            try:
                link = Link(self._supervisor, driver.python, proc.environment(LOCAL, driver.pid))
                self._clusters[driver.address] = _Cluster(link, {driver.job})
                link.connect(driver.address)
            except (OSError, UnreachableError) as error:
                self._give_up(driver.address, error)

    def _give_up(self, address: str, error: Exception) -> None:
        if self._is_stopped:
            return
        self._given_up.add(address)
        if address in self._clusters:
            self._clusters.pop(address).link.close()
        self._parts.record_gap(f"the workers on the Ray cluster are out of sight: {error}")

    def _update_watches(self, cluster: _Cluster) -> None:
        nodes = {node["id"]: node for node in cluster.link.ask("nodes", sorted(cluster.jobs))}
        now = time.monotonic()
        for key, node_watch in list(cluster.watches.items()):
            node_watch.is_dead = key not in nodes
            if not node_watch.is_dead and nodes[key]["is_busy"]:
                node_watch.last_busy = now
            if node_watch.is_dead or now > node_watch.last_busy + _IDLE_SECONDS:
                node_watch.over.set()
            if node_watch.ended is not None and now > node_watch.ended + _IDLE_SECONDS:
                del cluster.watches[key]
        for key, node in nodes.items():
            if node["is_busy"] and key not in cluster.watches and not self._is_stopped:
                name = cluster.names.setdefault(key, _name_of(node, list(nodes.values())))
                thread = threading.Thread(
                    target=self._follow_node, args=(cluster, key, name), daemon=True
                )
                cluster.watches[key] = _NodeWatch(thread, threading.Event(), now)
                thread.start()

    def _follow_node(self, cluster: _Cluster, key: str, name: str) -> None:
        node_watch = cluster.watches[key]
        try:
            node = RayNode(cluster.link, key, cluster.jobs)
            while not node.has_workers():
                if node_watch.over.wait(min(_LONGEST_LOOK, _LOOKING_SECONDS + node.now() / 10)):
                    break
            else:
                self._watch(node, key, name, node_watch)
        except Exception as error:
            if not node_watch.over.is_set():
                reason = f"the Ray node {name} could not be watched: {error!r}"
                self._parts.record_gap(reason, _IDLE_SECONDS)
        # After a watch that ended normally, the next one may start at once.
        node_watch.ended = time.monotonic() - (_IDLE_SECONDS if node_watch.over.is_set() else 0)
        with contextlib.suppress(UnreachableError):
            cluster.link.ask("leave", key)

    def _watch(self, node: RayNode, key: str, name: str, node_watch: _NodeWatch) -> None:
        node.start_clock()
        writer, is_lost = self._parts.add_node(name, key), False
        healers = [Healer(writer, self._parts.tell_once)] if self._heal else []
        try:
            Watch(node, writer, self._limit, self._parts, self._crowding, healers).run(
                node_watch.over
            )
        except UnreachableError:
            is_lost = node_watch.is_dead or not node_watch.over.is_set()
        finally:
            writer.finish(End(node.now(), 0, lost=is_lost or node_watch.is_dead))


def _name_of(node: dict[str, Any], nodes: list[dict[str, Any]]) -> str:
    """Return a node's name. The driver's node takes this machine's, so their parts are summed."""
    if node["is_here"]:
        return os.uname().nodename
    taken = Counter(other["hostname"] for other in nodes if not other["is_here"])
    taken[os.uname().nodename] += 1
    return str(node["hostname"]) + (f"/{node['id'][:8]}" if taken[node["hostname"]] > 1 else "")

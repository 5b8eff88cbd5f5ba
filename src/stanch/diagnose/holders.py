"""Compares a process's snapshots to find which node of each path is the holder.

The holder is the outermost container whose length accounts for the growth below it.
Where no container does, it is the object that owns the bytes.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

from msgspec.structs import replace

from stanch.diagnose.staircase import Staircase
from stanch.diagnose.thresholds import ceilings, containers, reporting, sampling
from stanch.recording.events import MOST_GRAPH_NODES, Ceiling, HolderNode, Snapshot


class SnapshotTree:
    """One snapshot's tree of holders, with totals."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self.time = snapshot.time
        self.is_weighed = any(node.all_bytes for node in snapshot.nodes)
        self.nodes = {node.key: node for node in snapshot.nodes}
        self.children: dict[int | None, list[HolderNode]] = {}
        self.unowned = Counter(snapshot.unowned)
        self.own = {node.key: Counter(node.sites) for node in snapshot.nodes}
        self.freed = {proof.key: proof.freed for proof in snapshot.proofs}
        self.share_released = {proof.key: proof.share for proof in snapshot.proofs}
        self.counted = {proof.key for proof in snapshot.proofs if proof.is_counted}
        for proof in snapshot.proofs:
            self.own.setdefault(proof.key, Counter()).update(proof.sites)
            self.unowned -= Counter(proof.sites)
            for key, sites in proof.orphans.items():
                self.own[proof.key].update(sites)
                self.own[key] = self.own.get(key, Counter()) - Counter(sites)
        for node in snapshot.nodes:
            self.children.setdefault(node.parent, []).append(node)

    def below(self, key: int) -> list[HolderNode]:
        nodes = [self.nodes[key]]
        for node in nodes:
            nodes += self.children.get(node.key, [])
        return nodes

    def lineage(self, key: int) -> list[HolderNode]:
        """Return the nodes from the root down to this one."""
        nodes = [self.nodes[key]]
        while nodes[0].parent in self.nodes and len(nodes) <= len(self.nodes):
            nodes.insert(0, self.nodes[nodes[0].parent])
        return nodes

    def walked_bytes(self, key: int) -> int:
        return sum(sum(node.sites.values()) for node in self.below(key))

    def whole_bytes(self, key: int) -> int:
        return max(self.walked_bytes(key), sum(node.all_bytes for node in self.below(key)))

    def path(self, key: int) -> str:
        nodes = self.lineage(key)
        if nodes[-1].chain:  # A chain goes by the name of its first link.
            nodes = nodes[: 1 + [node.type for node in nodes].index(nodes[-1].type)]
        return "".join(node.label or f" -> {node.type}" for node in nodes)


@dataclass
class State:
    """A holder in one snapshot."""

    time: float
    node: HolderNode
    sites: Counter[int]
    untouched: int
    oldest: float | None
    walked: int  # The walk found this much of `sites` without a release.
    all_bytes: int  # This is 0 unless stanch attached to the job.

    @property
    def size(self) -> int:
        whole = self.all_bytes and self.all_bytes + self.sites.total() - self.walked
        return max(self.sites.total(), self.weighed, whole)

    @property
    def size_in_samples(self) -> int:
        """The most that a release can be seen to free."""
        return self.sites.total() if self.all_bytes else self.size

    @property
    def weighed(self) -> int:
        return self.node.item_bytes * (self.node.length or 0)

    @property
    def length(self) -> float:
        """The number of items in each container at this node, or else the number of objects."""
        if self.node.length is None:
            return self.node.instances
        if self.node.chain or self.node.parent is None:
            return self.node.length
        return self.node.length / max(1, self.node.instances)


def _state(tree: SnapshotTree, key: int, whole: bool) -> State:
    nodes = tree.below(key) if whole else [tree.nodes[key]]
    sites: Counter[int] = Counter()
    for node in nodes:
        sites.update(tree.own[node.key])
    births = [node.oldest for node in nodes if node.oldest is not None]
    untouched = sum(node.untouched for node in nodes)
    walked = sum(sum(node.sites.values()) for node in nodes)
    all_bytes = sum(node.all_bytes for node in nodes)
    oldest = min(births, default=None)
    return State(tree.time, nodes[0], sites, untouched, oldest, walked, all_bytes)


def _rises(values: list[float]) -> bool:
    return values[-1] > values[0] and all(b >= a for a, b in pairwise(values))


@dataclass
class Holder:
    """One node of the last snapshot's tree, followed through the snapshots before."""

    tree: SnapshotTree
    states: list[State]  # oldest first
    is_container: bool  # This is True only for a container that is getting longer.
    growth: Counter[int] = field(default_factory=Counter)  # by site

    @property
    def last(self) -> State:
        return self.states[-1]

    @property
    def node(self) -> HolderNode:
        return self.last.node

    @property
    def path(self) -> str:
        return self.tree.path(self.node.key)

    @property
    def is_orphan(self) -> bool:
        return self.tree.lineage(self.node.key)[0].orphan

    @property
    def seconds(self) -> float:
        return self.last.time - self.states[0].time

    @property
    def freed(self) -> int | None:
        return self.tree.freed.get(self.node.key)

    @cached_property
    def heaviest_path(self) -> str:
        """The holder's path, extended down to where most of its bytes lie."""
        tree, key = self.tree, self.node.key
        least = reporting.MOST_OF_ITS_BYTES * tree.walked_bytes(key)
        while heavy := [
            child for child in tree.children.get(key, []) if tree.walked_bytes(child.key) > least
        ]:
            key = heavy[0].key
        return tree.path(key)

    @cached_property
    def net_share(self) -> float:
        """The share of its samples' gain that is real. The rest replaced older, unsampled data."""
        first, last = self.states[0], self.last
        sampled = last.sites.total() - first.sites.total()
        if not self.tree.is_weighed or sampled <= 0 or self.node.graph_nodes:
            return 1
        gained: float = last.all_bytes - first.all_bytes
        if self.is_container:
            sampled = last.walked - first.walked
            gained = max(gained, last.all_bytes * (1 - first.length / last.length))
        elif self.node.instances > 1 and gained < containers.WEIGHING_ERROR * last.all_bytes:
            gained = 0
        return max(0, gained) / sampled if gained < containers.NET_SHARE * sampled > 0 else 1

    @cached_property
    def accumulates(self) -> bool:
        """Return whether the holder keeps what it gets, and is not just on a saw-tooth's rise."""
        if len(self.states) < 2 or (self.net_share < 1 and not self.is_container):
            return False
        amounts = self._amounts
        if self.node.graph_nodes and not self.is_container:
            if self.node.graph_nodes >= MOST_GRAPH_NODES:  # The graph is too large to count.
                return all(
                    n.graph_nodes < MOST_GRAPH_NODES for n in self.tree.below(self.node.key)[1:]
                )
            amounts = [state.node.graph_nodes for state in self.states]
        if not _rises(amounts):
            return False
        if (
            amounts[-1] == amounts[-2]
            and self.last.time - self.states[-2].time > containers.STANDSTILL_SHARE * self.seconds
        ):
            return False  # The holder has stood still for most of the time.
        oldest = self.last.oldest
        if oldest is not None and oldest <= self.states[0].time:
            return True
        if len(set(amounts)) < containers.SNAPSHOTS_COMPARED:
            return False
        # A backlog turns over and a regrown array is always new, so neither needs an old sample.
        table = sum(self.node.sites.values())
        has_items = self.is_container and self.last.size > containers.ITEMS_IN_TABLES * table
        least_age = containers.OLDEST_IN_SPANS * self.seconds
        is_aging = oldest is None or self.last.time - oldest >= least_age
        return self.node.queue or is_aging or not has_items or self.weighed_rate > 0

    @cached_property
    def is_regrown(self) -> bool:
        """Return whether each snapshot found a new, larger block in the holder, as `cat` makes."""
        return (
            len(self.states) == containers.SNAPSHOTS_COMPARED
            and all(
                later.size > earlier.size > 0 and (later.oldest or 0) > earlier.time
                for earlier, later in pairwise(self.states)
            )
            and (self.node.instances, self.node.length) == (1, None)
        )

    def even_pace(self, amounts: Sequence[float]) -> float:
        """Return the latest pace of an amount given for each state, or 0 unless it rises evenly."""
        points = pairwise(zip(self.states, amounts, strict=True))
        paces = [(after - before) / (b.time - a.time) for (a, before), (b, after) in points]
        is_even = len(paces) > 1 and min(paces) > sampling.EVEN_PACE * max(paces)
        return paces[-1] if is_even else 0

    @cached_property
    def weighed_rate(self) -> float:
        """The rate by count and item size, or 0 unless three snapshots show an even pace."""
        amounts = [s.size if self.is_regrown else s.node.length or 0 for s in self.states]
        unit = 1 if self.is_regrown else self.node.item_bytes * self.is_container
        return self.even_pace(amounts) * unit

    @property
    def mean_weighed_rate(self) -> float:
        """The mean rate by count and item size, or 0 unless each snapshot has a new length."""
        lengths = [state.node.length or 0 for state in self.states]
        if not self.is_container or len(set(lengths)) < containers.SNAPSHOTS_COMPARED:
            return 0
        return self.node.item_bytes * (lengths[-1] - lengths[0]) / self.seconds

    @cached_property
    def ceiling(self) -> Ceiling | None:
        """The tightest limit that the snapshots show to be enforced."""
        first, node = self.states[0], self.node
        if node.ceiling and first.node.ceiling and not self.is_many:
            return node.ceiling
        guards = [g for g in node.guards if g.limit > 0 and g.level > 0 and not self._recedes(g)]
        guards = [g for g in guards if self._tracks_contents(g) and self._is_meant(g)]
        if guards:
            return max(guards, key=lambda guard: guard.level / guard.limit)
        reserved = [state.size + state.untouched for state in self.states]
        is_fixed = (
            max(reserved) <= ceilings.FIXED_SIZE_TOLERANCE * min(reserved) and len(reserved) > 1
        )
        if not self.is_container and first.untouched > 0 and is_fixed:
            return Ceiling(self.last.size, reserved[-1], "preallocated")
        return None

    @property
    def receding_guard(self) -> Ceiling | None:
        return None if self.ceiling else next(filter(self._recedes, self.node.guards), None)

    def _recedes(self, guard: Ceiling) -> bool:
        """Return whether the guard's limit rose at every snapshot, as in `len(x) < step // 2`."""
        by_state = (
            [g.limit for g in state.node.guards if (g.rule, g.place) == ("code", guard.place)]
            for state in self.states
        )
        limits = [max(limits) for limits in by_state if limits]
        return len(limits) > 1 and all(b > a for a, b in pairwise(limits))

    @property
    def is_many(self) -> bool:
        """Return whether ever more roots, such as threads, go by this name."""
        counts = [float(state.node.instances) for state in self.states]
        are_more = _rises(counts) and counts[-1] - counts[0] >= containers.FEWEST_NEW_ROOTS
        return self.node.parent is None and are_more

    def _is_meant(self, guard: Ceiling) -> bool:
        """Return False for a loop that is longer than a rollout, since every loop ends some day."""
        amounts = self._amounts
        if guard.rule != "loop":
            return True
        if amounts[-1] <= amounts[0] or self.node.graph_nodes:
            return False
        seconds_so_far = self.seconds * amounts[-1] / (amounts[-1] - amounts[0])
        return seconds_so_far * guard.limit / guard.level <= ceilings.LONGEST_ROLLOUT_SECONDS

    @property
    def _amounts(self) -> list[float]:
        return [state.length if self.is_container else state.size for state in self.states]

    def _tracks_contents(self, guard: Ceiling) -> bool:
        """Return whether the guard's level follows the holder's size."""
        # A test that merely fires now and then, and removes a little, is no ceiling.
        amounts = self._amounts
        if self.is_container and abs(guard.level - amounts[-1]) <= 1:
            return True
        rule = (guard.rule, guard.place, guard.limit)
        readings = [
            (other.level / guard.level, amount / max(1, amounts[-1]))
            for state, amount in zip(self.states[:-1], amounts, strict=False)
            for other in state.node.guards
            if (other.rule, other.place, other.limit) == rule
        ]
        if not readings:  # Guards are read only from the second snapshot on.
            return len(self.states) == 2
        return all(abs(level - amount) < ceilings.GUARD_TOLERANCE for level, amount in readings)


def _lengthens(states: list[State], staircases: dict[int, Staircase]) -> bool:
    first, last = states[0], states[-1]
    lengths = [state.length for state in states]
    if not _rises(lengths) or (last.node.length is None and last.node.parent is not None):
        return False
    has_a_jump = any(site in staircases for site in last.sites - first.sites)
    if lengths[-1] - lengths[0] < (1 if has_a_jump else containers.FEWEST_NEW_ITEMS):
        return False
    walked = [state.size + state.untouched for state in states]
    byte_gain = 1 - walked[0] / walked[-1] if walked[-1] else 0
    if first.size < containers.COMPARABLE_WEIGHT * last.size * first.length / last.length:
        return True
    return 1 - first.length / last.length >= containers.LENGTH_EXPLAINS * byte_gain


def _to_compare(snapshots: list[Snapshot], staircases: dict[int, Staircase]) -> list[Snapshot]:
    """Return the last few snapshots. If they span no jump, swap the first for one before a jump."""
    chosen = snapshots[-containers.SNAPSHOTS_COMPARED :]
    rises = (jump for own in staircases.values() if own.trend for jump in own.jumps)
    last_jump = max((rise.start for rise in rises if rise.end < chosen[-1].time), default=math.inf)
    before = [snapshot for snapshot in snapshots if snapshot.time < last_jump]
    return [before[-1], *chosen[1:]] if before and last_jump < chosen[0].time else chosen


class Comparison:
    """A process's last snapshots side by side, and the holders that they show."""

    def __init__(self, snapshots: list[Snapshot], staircases: dict[int, Staircase]) -> None:
        self.trees = [SnapshotTree(snapshot) for snapshot in _to_compare(snapshots, staircases)]
        self.first, self.last = self.trees[0], self.trees[-1]
        self.holders: list[Holder] = []
        waiting = list(self.last.children.get(None, []))
        while waiting:
            node = waiting.pop()
            whole = self._states(node.key, whole=True)
            is_container = _lengthens(whole, staircases) or self._is_filling(whole)
            states = whole if is_container else self._states(node.key, whole=False)
            if not is_container:
                waiting += self.last.children.get(node.key, [])
            earlier = states[0].sites if len(states) > 1 else Counter()
            self.holders.append(Holder(self.last, states, is_container, states[-1].sites - earlier))

    def _states(self, key: int, whole: bool) -> list[State]:
        states = [_state(tree, key, whole) for tree in self.trees if key in tree.nodes]
        nodes = [state.node for state in states]
        if len({node.length for node in nodes}) == 1 and all(node.filled for node in nodes):
            for state in states:  # This is a list of fixed length, whose slots are being filled.
                node, slots = (
                    state.node,
                    Ceiling(state.node.filled or 0, nodes[0].length or 0, "slots"),
                )
                state.node = replace(node, length=node.filled, ceiling=slots, item_bytes=0)
        return states

    @staticmethod
    def _is_filling(states: list[State]) -> bool:
        return states[-1].node.ceiling is not None and _rises([s.length for s in states])

"""Compares a process's snapshots to find which node of each path is the holder.

The holder is the outermost container whose length accounts for the growth below it.
Where no container does, it is the object that owns the bytes.
"""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

from msgspec.structs import replace

from stanch.diagnose.measure.snapshot_tree import SnapshotTree
from stanch.diagnose.thresholds import growth as limits
from stanch.diagnose.thresholds.evidence import (
    HIDDEN_BY_VIEWS,
    LIBRARYS_RISE,
    LONGEST_ROLLOUT_SECONDS,
)
from stanch.diagnose.thresholds.growth import SNAPSHOTS_COMPARED
from stanch.recording.events import MOST_GRAPH_NODES, Ceiling, HolderNode, Snapshot

_KEYED = ("dict", "defaultdict", "OrderedDict", "Counter", "set", "_lru_cache_wrapper")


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
    """One node, followed through the last snapshots in which it changed."""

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
    def detail(self) -> str:
        """Its type, and for a container its length."""
        if not self.is_container:
            return self.node.type
        noun = f"chain of {self.node.type}," if self.node.chain else f"{self.node.type} of"
        return f"{noun} {self.last.length:,.0f}"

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
        least = tree.walked_bytes(key) / 2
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
        elif self.node.instances > 1 and gained < limits.WEIGHING_ERROR * last.all_bytes:
            gained = 0
        return max(0, gained) / sampled if gained < sampled / 2 > 0 else 1

    @property
    def amounts(self) -> list[float]:
        """Its length in each state if it is a container, or else its graph's nodes or its size."""
        if self.node.graph_nodes and not self.is_container:
            return [state.node.graph_nodes for state in self.states]
        return [state.length if self.is_container else state.size for state in self.states]

    @property
    def turns_over(self) -> bool:
        """Return whether it has let go of all that it held in its first state."""
        return self.last.oldest is None or self.last.oldest > self.states[0].time

    @property
    def has_let_go(self) -> bool:
        """Return whether the oldest of what it held in its first state is gone."""
        first, last = self.states[0].oldest, self.last.oldest
        return first is not None and (last is None or last > first)

    @property
    def is_keyed(self) -> bool:
        return self.node.type in _KEYED

    @cached_property
    def accumulates(self) -> bool:
        """Return whether the holder keeps what it gets, and is not just on a saw-tooth's rise."""
        if len(self.states) < 2 or (self.net_share < 1 and not self.is_container):
            return False
        if self.node.graph_nodes >= MOST_GRAPH_NODES and not self.is_container:
            # The graph is too large to count, so the deepest node that has it stands for it.
            return all(n.graph_nodes < MOST_GRAPH_NODES for n in self.tree.below(self.node.key)[1:])
        if not _rises(self.amounts):
            return False
        if not (self.is_container or self.node.instances == 1 or self.node.graph_nodes):
            return not (self.turns_over or self.has_let_go)  # These are a full buffer's items.
        # A backlog turns over and a copied list is always new, so they must rise in every gap.
        return len(set(self.amounts)) == SNAPSHOTS_COMPARED or not self.turns_over

    @cached_property
    def is_regrown(self) -> bool:
        """Return whether each snapshot found a new, larger block in the holder, as `cat` makes."""
        return (
            len(self.states) == SNAPSHOTS_COMPARED
            and all(
                later.size > earlier.size > 0 and (later.oldest or 0) > earlier.time
                for earlier, later in pairwise(self.states)
            )
            and (self.node.instances, self.node.length, self.node.graph_nodes) == (1, None, 0)
        )

    @property
    def weighed_rate(self) -> float:
        """The rate by count and item size, or 0 unless it rose between each pair of snapshots."""
        amounts = [s.size if self.is_regrown else s.node.length or 0 for s in self.states]
        unit = 1 if self.is_regrown else self.node.item_bytes * self.is_container
        always_rose = len(set(amounts)) == SNAPSHOTS_COMPARED
        return unit * (amounts[-1] - amounts[0]) / self.seconds if always_rose else 0

    @property
    def _paces(self) -> list[float]:
        points = pairwise(zip(self.states, self.amounts, strict=True))
        return [(after - before) / (b.time - a.time) for (a, before), (b, after) in points]

    @property
    def pace_kept(self) -> float:
        """Its pace between its last two states, over that between the two before. Or else 1."""
        paces = self._paces
        return paces[-1] / paces[0] if paces and paces[0] > 0 else 1

    @property
    def has_growing_graph(self) -> bool:
        grown = self.states[0].node.graph_nodes + limits.FEWEST_NEW_GRAPH_NODES
        return not self.ceiling and self.node.graph_nodes >= min(grown, MOST_GRAPH_NODES)

    @property
    def is_many(self) -> bool:
        """Return whether ever more roots, such as threads, go by this name."""
        counts = [float(state.node.instances) for state in self.states]
        return self.node.parent is None and _rises(counts) and counts[-1] - counts[0] > 1

    @property
    def unseen_share(self) -> float:
        """The share of its bytes that views keep alive without showing them."""
        return self.node.hidden_by_views / max(1, self.tree.walked_bytes(self.node.key))

    @property
    def is_of_views(self) -> bool:
        return self.is_container and not self.is_orphan and self.unseen_share > HIDDEN_BY_VIEWS

    @cached_property
    def ceiling(self) -> Ceiling | None:
        """The tightest limit that the snapshots show to be enforced."""
        first, node = self.states[0], self.node
        if node.ceiling and first.node.ceiling and not self.is_many:
            return node.ceiling
        guards = [g for g in node.guards if g.limit > 0 and g.level > 0 and not self.recedes(g)]
        guards = [g for g in guards if self._tracks_contents(g) and self._is_meant(g)]
        if guards:
            return max(guards, key=lambda guard: guard.level / guard.limit)
        reserved = [state.size + state.untouched for state in self.states]
        is_fixed = max(reserved) <= (1 + limits.WEIGHING_ERROR) * min(reserved) and reserved[1:]
        if not self.is_container and first.untouched > 0 and is_fixed:
            return Ceiling(self.last.size, reserved[-1], "preallocated")
        return None

    def recedes(self, guard: Ceiling) -> bool:
        """Return whether the guard's limit rose at every snapshot, as in `len(x) < step // 2`."""
        by_state = (
            [g.limit for g in state.node.guards if (g.rule, g.place) == ("code", guard.place)]
            for state in self.states
        )
        highest = [max(each) for each in by_state if each]
        return len(highest) > 1 and all(b > a for a, b in pairwise(highest))

    def _is_meant(self, guard: Ceiling) -> bool:
        """Return False for a loop that is longer than a rollout, since every loop ends some day."""
        amounts = self.amounts
        if guard.rule != "loop":
            return True
        if amounts[-1] <= amounts[0] or self.node.graph_nodes:
            return False
        seconds_so_far = amounts[-1] / max(self._paces)
        return seconds_so_far * guard.limit / guard.level <= LONGEST_ROLLOUT_SECONDS

    def _tracks_contents(self, guard: Ceiling) -> bool:
        """Return whether the guard's level follows the holder's size."""
        # A test that merely fires now and then, and removes a little, is no ceiling.
        amounts = self.amounts
        if guard.rule == "source":
            return True  # A reader runs ahead of its lines by a whole block.
        if self.is_container and abs(guard.level - amounts[-1]) <= 1:
            return True
        rule = (guard.rule, guard.place)
        readings = [
            (other.level / guard.level, amount / max(1, amounts[-1]))
            for state, amount in zip(self.states[:-1], amounts, strict=False)
            for other in state.node.guards
            if (other.rule, other.place) == rule and other.limit == guard.limit
        ]
        if not readings:  # Guards are read only from the second snapshot on.
            return len(self.states) == 2
        return all(abs(level - amount) < limits.TOLERANCE for level, amount in readings)


def _lengthens(states: list[State]) -> bool:
    first, last = states[0], states[-1]
    if not _rises([state.length for state in states]):
        return False
    if last.node.length is None and last.node.parent is not None:
        return False
    if last.node.ceiling is not None:
        return True
    if last.length - first.length < 2 and last.sites.total() - first.sites.total() < LIBRARYS_RISE:
        return False
    # Items that were far lighter at first had native memory that no release had found yet.
    if first.size < limits.TOLERANCE * last.size * first.length / last.length:
        return True
    byte_gain = 1 - (first.size + first.untouched) / max(1, last.size + last.untouched)
    return 1 - first.length / last.length >= limits.TELLING_SHARE * byte_gain


def _has_changed(key: int, earlier: SnapshotTree, later: SnapshotTree) -> bool:
    def counts(node: HolderNode) -> tuple[int | None, ...]:
        return node.length, node.filled, node.graph_nodes, node.object_refs

    has_gained = later.walked_bytes(key) > earlier.walked_bytes(key)
    return has_gained or counts(earlier.nodes[key]) != counts(later.nodes[key])


def _states(trees: list[SnapshotTree], key: int, whole: bool) -> list[State]:
    states = [_state(tree, key, whole) for tree in trees]
    nodes = [state.node for state in states]
    if len({node.length for node in nodes}) == 1 and all(node.filled for node in nodes):
        for state in states:  # This is a list of fixed length, whose slots are being filled.
            slots = Ceiling(state.node.filled or 0, nodes[0].length or 0, "slots")
            state.node = replace(state.node, length=state.node.filled, ceiling=slots, item_bytes=0)
    return states


class Comparison:
    """A process's snapshots side by side, and the holders that they show."""

    def __init__(self, snapshots: list[Snapshot]) -> None:
        self.history: list[SnapshotTree] = []
        for snapshot in snapshots:
            self.history.append(SnapshotTree(snapshot, *self.history[-1:]))
        self.trees = self.history[-SNAPSHOTS_COMPARED:]
        self.first, self.last = self.trees[0], self.trees[-1]
        self.holders: list[Holder] = []
        waiting = list(self.last.children.get(None, []))
        while waiting:
            key = waiting.pop().key
            trees = self._while_it_changed(key)
            whole = _states(trees, key, whole=True)
            is_container = _lengthens(whole)
            states = whole if is_container else _states(trees, key, whole=False)
            if not is_container:
                waiting += self.last.children.get(key, [])
            earlier = states[0].sites if len(states) > 1 else Counter()
            self.holders.append(Holder(trees[-1], states, is_container, states[-1].sites - earlier))

    def _while_it_changed(self, key: int) -> list[SnapshotTree]:
        """Return the last snapshots of a node, but for those in which it has only rested since."""
        trees = [tree for tree in self.history if key in tree.nodes]
        ends = (n for n in range(len(trees), 1, -1) if _has_changed(key, *trees[n - 2 : n]))
        return trees[: next(ends, len(trees))][-SNAPSHOTS_COMPARED:]

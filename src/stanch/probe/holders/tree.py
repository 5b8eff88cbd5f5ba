"""Folds the paths to all sampled objects into one small tree of possible holders.

The items of a container share a node, so the tree has the shape of the program and not
the size of its data. Which node is the holder is decided later, from how nodes change
between snapshots.
"""

from __future__ import annotations

from collections import Counter, deque
from typing import Any, Sequence

from ..failures import Counted
from ..heap import containers
from ..heap.walk import ROOT, HeapWalk
from ..inspectors.interface import MOST_GRAPH_NODES, Slots
from ..origin import name_of
from ..records import Ceiling, Doubt, Episode, Narrower, Place, as_json
from ..samples import Sample, Samples
from ..timeout import attempt
from .item_size import bytes_an_item
from .keys import EarlierNode, Keys, Step
from .labels import Labeller

_DEEPEST = 24
_REPEATS_OF_A_CHAIN = 3
_MOST_NODES = 600
_MOST_UNSAMPLED = 150
_MOST_SUSPECTS = 40
_FEWEST_SLOTS = 64
_LIST_ITEMS = 2  # This word of a list points to its items, as `Samples.words` counts.
_SHORTEST_WEIGHED = 500
_SHORTEST_LOG = 12
_LIGHTEST_NODE, _LIGHTEST_OLD_NODE = 48 * 1024, 1 << 20


class TreeNode:
    """Becomes a HolderNode of recording/events.py, which describes the fields."""

    def __init__(self, parent: TreeNode | None, label: str, type_name: str) -> None:
        self.parent = parent
        self.label = label
        self.type_name = type_name
        self.key = 0
        self.address = 0  # This is the address of the node's object, if it has only one.
        self.depth: int = parent.depth + 1 if parent else 0
        self.objects: list[int] = []  # These are indexes in the walk.
        self.samples: list[Sample] = []
        self.all_bytes: Counter[str] = Counter()  # by device
        self.all_below = 0
        self.total = 0  # This and the next three include descendants.
        self.graph_nodes = 0
        self.hidden_by_views: dict[str, int] = {}  # by device, with "" for the host
        self.files = 0
        self.object_refs = 0  # with descendants
        self.wanted = False  # A wanted node is kept however light it is.
        self.is_orphan: bool = parent.is_orphan if parent else False
        self.is_chain = self.is_queue = False
        self.length: int | None = None
        self.filled: int | None = None
        self.item_bytes = 0
        self.ceiling: Ceiling | None = None
        self.setting: str | None = None
        self.guards: list[Ceiling] = []
        self.unread_guard: Place | None = None
        self.doubt: Doubt | None = None
        self.episode_end: Place | None = None
        self.episode: Episode | None = None
        self.keeps: list[Place] = []
        self.library_keeps: list[Place] = []
        self.narrower: Narrower | None = None

    @property
    def step(self) -> Step:
        return self.parent.key if self.parent else None, self.label, self.type_name

    def lineage(self) -> list[TreeNode]:
        """Return this node and its ancestors, nearest first."""
        nodes = [self]
        while nodes[-1].parent is not None:
            nodes.append(nodes[-1].parent)
        return nodes

    def _oldest_by_device(self) -> dict[str, float]:
        oldest: dict[str, float] = {}
        for sample in self.samples:
            if sample.born is not None:
                oldest[sample.device] = min(sample.born, oldest.get(sample.device, sample.born))
        return oldest

    def as_json(self) -> dict[str, Any]:
        return {
            "key": self.key,
            "parent": self.parent.key if self.parent else None,
            "label": self.label,
            "type": self.type_name,
            "address": self.address,
            "instances": len(self.objects),
            "sites": Samples.by_stack(self.samples),
            "oldest": self._oldest_by_device(),
            "untouched": sum(sample.untouched for sample in self.samples),
            "all_bytes": self.all_bytes,
            "graph_nodes": self.graph_nodes,
            "pinned": self.hidden_by_views,
            "files": self.files,
            "object_refs": self.object_refs,
            "length": self.length,
            "filled": self.filled,
            "item_bytes": self.item_bytes,
            "chain": self.is_chain,
            "queue": self.is_queue,
            "orphan": self.is_orphan and self.parent is None,
            "ceiling": as_json(self.ceiling),
            "setting": self.setting,
            "guards": as_json(self.guards),
            "unread_guard": as_json(self.unread_guard),
            "doubt": as_json(self.doubt),
            "episode_end": as_json(self.episode_end),
            "episode": as_json(self.episode),
            "keeps": as_json(self.keeps),
            "library_keeps": as_json(self.library_keeps),
            "narrower": as_json(self.narrower),
        }


class HolderTree:
    def __init__(
        self,
        walk: HeapWalk,
        owned: list[tuple[int, Sample]],
        previous: dict[int, tuple[int, int, int]],
        earlier: Sequence[EarlierNode] = (),
    ) -> None:
        """`previous` maps the last snapshot's keys to their length, graph nodes and bytes."""
        self._walk = walk
        self._previous = previous
        self._labeller = Labeller(walk)
        self._keys = Keys(earlier)
        self._children: dict[tuple[TreeNode | None, str, str], TreeNode] = {}
        # Each object maps to its node, and to the object whose attributes name its children.
        self._placed: dict[int, tuple[TreeNode, int]] = {}
        self.nodes: list[TreeNode] = []

        for index, sample in owned:
            self._add_sample(index, sample)
        for index, size, device in walk.weighing.weights:
            self.node_of(index).all_bytes[walk.on_devices.name_of(device)] += size
            for node in self.node_of(index).lineage():
                node.all_below += size
        for index, count in walk.graph_nodes.items():
            for node in self.want(index).lineage():
                node.graph_nodes += count
        for index in walk.files:
            for node in self.node_of(index).lineage():
                node.files += 1
        for index in walk.object_refs:
            for node in self.want(index).lineage():
                node.object_refs += 1
        # A list of native handles may have no sampled byte of its own.
        longest = sorted(walk.long_containers, key=self._length, reverse=True)
        for index in longest[:_MOST_UNSAMPLED]:
            self.want(index)
        self._follow_moves()

    def _follow_moves(self) -> None:
        self._keys.take_back()
        for node in self.nodes:
            if len(node.objects) == 1 and not node.is_orphan:
                node.address = id(self._walk.item(node.objects[0]))
            node.key = self._keys.give(node.step, node.address, node.lineage()[-1].label)

    def want(self, index: int) -> TreeNode:
        for node in self.node_of(index).lineage():
            node.wanted = True
        return self.node_of(index)

    def node_of(self, index: int) -> TreeNode:
        path, step = [], index
        while step != ROOT and step not in self._placed:
            path.append(step)
            step = self._walk.parent(step)
        for step in reversed(path):
            self._placed[step] = self._place(step)
        return self._placed[index][0]

    def _place(self, index: int) -> tuple[TreeNode, int]:
        walk = self._walk
        item, parent_index = walk.item(index), walk.parent(index)
        if parent_index == ROOT:
            is_orphan = id(item) in walk.orphans
            name = f"a {name_of(type(item))} that only native code refers to"
            node = self._child(None, name if is_orphan else walk.name_of_root(index), item)
            node.is_orphan = is_orphan
        else:
            parent, owner = self._placed[parent_index]
            label = self._labeller.label(walk.item(owner), item)
            if label is None or parent.depth >= _DEEPEST:
                return parent, owner
            node = self._child(parent, label, item)
        node.objects.append(index)
        return node, index

    def _child(self, parent: TreeNode | None, label: str, item: object) -> TreeNode:
        place = parent, label, name_of(type(item))
        if place in self._children:
            return self._children[place]
        node = TreeNode(*place)
        if parent is not None:
            step = (label, node.type_name)
            alike = [n for n in parent.lineage() if (n.label, n.type_name) == step]
            if len(alike) >= _REPEATS_OF_A_CHAIN:
                alike[0].is_chain = True
                self._children[place] = alike[0]
                return alike[0]
        node.key = self._keys.give(node.step)
        self._children[place] = node
        self.nodes.append(node)
        return node

    def _add_sample(self, index: int, sample: Sample) -> None:
        views = self._walk.views
        # An array's base may be a tensor that is itself a view, or an array over a whole tensor.
        steps = [step for step in (index, self._walk.parent(index)) if step != ROOT]
        keys = [sample.address, *(id(self._walk.item(step)) for step in steps)]
        own = [views.get(key, [0, 0]) for key in keys]
        unseen = max([0.0, *(1 - shown / size for size, shown in own if size)])
        node = self.node_of(index)
        node.samples.append(sample)
        for holder in node.lineage():
            holder.total += sample.weight + sample.untouched
            if unseen:
                hidden = holder.hidden_by_views.get(sample.device, 0)
                holder.hidden_by_views[sample.device] = hidden + int(sample.weight * unseen)

    def _length(self, index: int) -> int:
        item = self._walk.item(index)
        measure = self._walk.kind_of(item).measure
        with Counted():
            return measure(item) if measure else 0
        return 0

    def prune(self) -> None:
        """Merge light nodes into their parents, and measure those that stay."""
        totals = sorted((node.total for node in self.nodes), reverse=True)
        lightest = max([_LIGHTEST_NODE, *totals[_MOST_NODES : _MOST_NODES + 1]])
        kept = []
        for node in reversed(self.nodes):
            known = node.key in self._previous and node.total >= lightest / 4
            # A few sampled orphans may be the only sign of who owns many buffers.
            is_clue = node.parent is None and node.is_orphan and node.total
            is_heavy = node.total >= lightest or node.all_below >= _LIGHTEST_OLD_NODE
            if node.wanted or known or is_clue or is_heavy:
                kept.append(node)
                self._measure(node)
                if node.parent is not None:
                    node.parent.wanted = True
            elif node.parent is not None:
                node.parent.samples += node.samples
                node.parent.all_bytes += node.all_bytes
        self.nodes = kept[::-1]
        for node in self.nodes:
            for sample in node.samples if node.is_orphan else ():
                sample.orphan_node = node.key

    def _measure(self, node: TreeNode) -> None:
        items = [self._walk.item(index) for index in node.objects]
        kind = self._walk.kind_of(items[0])
        with Counted():
            node.narrower = kind.inspector.narrower(items[0]) if node.samples else None
        if node.is_chain:
            node.length = len(items)
        elif kind.measure is not None:
            node.length = sum(map(self._length, node.objects))
            if self._has_like_items(node, kind.type):
                node.item_bytes = attempt(lambda: bytes_an_item(items[-1], self._native), 1) or 0
            node.is_queue = containers.is_queue(kind.type)
        if kind.type is list:
            words = self._walk.samples.words
            self._count_slots(node, [Slots(words[id(i) // 8 + _LIST_ITEMS], len(i)) for i in items])
        elif kind.inspector.has_items:
            self._count_slots(node, [kind.inspector.slots(item) for item in items])
        if kind.may_have_capacity:
            read = [containers.capacity_of(item) for item in items]
            caps = [capacity for capacity in read if capacity]
            if len(caps) == len(items):
                node.ceiling = Ceiling(node.length or 0, sum(size for size, _ in caps), caps[0][1])

    def _has_like_items(self, node: TreeNode, kind: type) -> bool:
        """Return whether a few items can stand for all. A short container may be a mixed record."""
        length = self._length(node.objects[-1])
        if length >= _SHORTEST_WEIGHED:
            return issubclass(kind, (list, dict, set, deque))
        is_log = issubclass(kind, (list, deque)) and len(node.objects) == 1
        return is_log and length >= _SHORTEST_LOG and self._has_lengthened(node)

    def _native(self, item: Any) -> int:
        return self._walk.kind_of(item).inspector.native_bytes(item)

    def _count_slots(self, node: TreeNode, slots: list[Slots]) -> None:
        lists = [self._walk.samples.words[at // 8 - 1 :][:length] for at, length in slots]
        if any(lists):
            node.length = sum(map(len, lists))
        if len(lists[0]) >= _FEWEST_SLOTS:
            filled = [containers.filled_slots(slots) for slots in lists]
            if None not in filled:
                node.filled = sum(filter(None, filled))

    def largest_old(self) -> list[TreeNode]:
        """Return the largest long container from before sampling. Only the code tells its line."""
        old = [n for n in self.nodes if n.all_below and (n.length or 0) >= _SHORTEST_WEIGHED]
        return sorted(old, key=lambda node: node.all_below)[-1:]

    def _has_lengthened(self, node: TreeNode) -> bool:
        earlier = self._previous.get(node.key)
        return earlier is not None and (node.length or 0) + (node.filled or 0) > earlier[0]

    def _has_grown(self, node: TreeNode) -> bool:
        length, graph_nodes, total = self._previous.get(node.key, (0, 0, 0))
        if node.length is not None and node.key in self._previous:
            return node.length + (node.filled or 0) + node.graph_nodes > length + graph_nodes
        if node.graph_nodes >= MOST_GRAPH_NODES:
            return True  # The graph is too large to count, so it may have grown.
        return node.graph_nodes > length + graph_nodes or node.total > total + _LIGHTEST_NODE

    def suspects(self) -> list[TreeNode]:
        """Return the outermost nodes that grew since the last snapshot, largest gain first."""
        if not self._previous:
            return []
        parents = {node.parent.key for node in self.nodes if node.parent}
        # A container of fixed length grows only by the autograd graphs within it, so the nodes that
        # hold those graphs are the better suspects.
        graphs = [node for node in self.nodes if node.graph_nodes and self._has_grown(node)]
        outer = {each.key: each for node in graphs for each in node.lineage()[1:]}
        around = {key for key, node in outer.items() if not self._has_lengthened(node)}
        found: dict[int, TreeNode] = {}
        for node in self.nodes:
            can_hold = node.length is not None or node.key not in parents or node.samples
            inside = any(n.key in found and n.length is not None for n in node.lineage())
            if can_hold and not inside and node.key not in around and self._has_grown(node):
                found[node.key] = node

        def gain(node: TreeNode) -> int:
            return node.total - self._previous.get(node.key, (0, 0, 0))[2] + 1024 * node.graph_nodes

        return sorted(found.values(), key=gain, reverse=True)[:_MOST_SUSPECTS]

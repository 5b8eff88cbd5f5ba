"""Groups all that the walk found under a few names that the user would know."""

from __future__ import annotations

from collections import Counter
from typing import Any

from ..failures import Counted
from ..heap.walk import HeapWalk
from ..inspectors.interface import LAST_TRACEBACK, OLD_MODEL, OPEN_FIGURES, OUTPUT_CACHE
from .labels import ANY_ITEM
from .tree import HolderTree, TreeNode

_MOST_ENTRIES = 40
# An attribute with less than this share of the process goes by the name of its owner.
_SMALLEST_PART = 0.03
# These roles hide any role that lies within them.
_OVERRULING = (OUTPUT_CACHE, LAST_TRACEBACK, OPEN_FIGURES, OLD_MODEL)


def _size(node: TreeNode) -> int:
    return max(node.total, node.all_below)


def _bytes_in(entry: dict[str, Any]) -> int:
    sampled = entry["opaque"] + sum(entry["sites"].values())
    return int(max(sampled, sum(entry["all_bytes"].values())))


class Inventory:
    def __init__(self, walk: HeapWalk) -> None:
        """The inventory builds a tree of its own, since the tree of holders is pruned."""
        self._walk = walk
        # A batch that is a view may have been reached before the data set that it is cut from.
        owned = [
            (walk.widest.get(sample.address, (0, index))[1], sample) for index, sample in walk.owned
        ]
        self._tree = tree = HolderTree(walk, owned, {})
        self._opaque: dict[int, int] = {}  # by the key of the node
        for index, size in walk.opaque.items():
            node = tree.node_of(index)
            self._opaque[node.key] = self._opaque.get(node.key, 0) + size
            for holder in node.lineage():
                holder.total += size
        self._graphs: dict[int, int] = {}  # by the key of the node
        for index, count in walk.graph_nodes.items():
            key = tree.node_of(index).key
            self._graphs[key] = self._graphs.get(key, 0) + count
        self._least = _SMALLEST_PART * sum(_size(node) for node in tree.nodes if not node.parent)
        self._roles = {node.key: self._role_of(node) for node in tree.nodes}

    def _role_of(self, node: TreeNode) -> str | None:
        item = self._walk.item(node.objects[0])
        if node.parent is None and id(item) in self._walk.root_roles:
            return self._walk.root_roles[id(item)]
        owner = self._walk.item(node.parent.objects[0]) if node.parent else None
        with Counted():
            return self._walk.kind_of(item).inspector.role(item, owner)
        return None

    def _name(self, node: TreeNode) -> tuple[str | None, str | None]:
        """Return a role and a path. The innermost role wins, as for weights inside an optimizer."""
        steps = node.lineage()[::-1]
        roles = list(filter(None, (self._roles[step.key] for step in steps)))
        roles = [role for role in roles if role in _OVERRULING][:1] or roles
        path = steps[0].label
        for step, following in zip(steps, steps[1:]):
            if self._roles[step.key]:
                return roles[-1], path if self._roles[step.key] == roles[-1] else None
            is_inner = following.label in (ANY_ITEM, "") or following.label.startswith("._")
            if is_inner or _size(following) < self._least:
                break
            path += following.label
        return roles[-1] if roles else None, path

    def as_json(self) -> list[dict[str, Any]]:
        """Return the largest entries. Each becomes a Held of recording/events.py."""
        entries: dict[object, dict[str, Any]] = {}
        for node in self._tree.nodes:
            if (
                node.samples
                or node.all_bytes
                or node.key in self._opaque
                or node.key in self._graphs
            ):
                role, path = name = self._name(node)
                fresh: dict[str, Any] = {"role": role, "path": path, "sites": {}, "opaque": 0}
                entry = entries.setdefault(
                    name, {**fresh, "graph_nodes": 0, "all_bytes": Counter()}
                )
                entry["all_bytes"] += node.all_bytes
                entry["is_orphan"] = node.is_orphan
                entry["graph_nodes"] += self._graphs.get(node.key, 0)
                entry["opaque"] += self._opaque.get(node.key, 0)
                for sample in node.samples:
                    entry["sites"][sample.stack] = (
                        entry["sites"].get(sample.stack, 0) + sample.weight
                    )
        by_size = sorted(entries.values(), key=_bytes_in, reverse=True)
        graphs = [entry for entry in by_size[_MOST_ENTRIES:] if entry["graph_nodes"]]
        return by_size[:_MOST_ENTRIES] + graphs[:_MOST_ENTRIES]

"""Arranges the nodes of one snapshot as a tree, and credits each with what its release freed."""

from collections import Counter

from stanch.recording.events import HolderNode, Snapshot


class SnapshotTree:
    """One snapshot's tree of holders, with totals."""

    def __init__(self, snapshot: Snapshot, earlier: "SnapshotTree | None" = None) -> None:
        self.snapshot = snapshot
        self.time = snapshot.time
        self.is_weighed = any(node.all_bytes for node in snapshot.nodes)
        self.nodes = {node.key: node for node in snapshot.nodes}
        self.children: dict[int | None, list[HolderNode]] = {}
        self._walked: dict[int, int] = {}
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
        self._behind = {proof.key: Counter(proof.sites) for proof in snapshot.proofs}
        if earlier:
            self._carry_proofs(earlier)
        for node in snapshot.nodes:
            self.children.setdefault(node.parent, []).append(node)

    def _carry_proofs(self, earlier: "SnapshotTree") -> None:
        """A container is released only if it has grown. Until then it has what it was proved to."""
        for key in (earlier._behind.keys() & self.nodes.keys()) - self._behind.keys():
            if (length := self.nodes[key].length) and length == earlier.nodes[key].length:
                self._behind[key] = earlier._behind[key] & self.unowned
                self.own[key].update(self._behind[key])
                self.unowned -= self._behind[key]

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
        if key not in self._walked:
            below = sum(self.walked_bytes(child.key) for child in self.children.get(key, []))
            self._walked[key] = below + sum(self.nodes[key].sites.values())
        return self._walked[key]

    def whole_bytes(self, key: int) -> int:
        return max(self.walked_bytes(key), sum(node.all_bytes for node in self.below(key)))

    def path(self, key: int) -> str:
        nodes = self.lineage(key)
        if nodes[-1].chain:  # A chain goes by the name of its first link.
            nodes = nodes[: 1 + [node.type for node in nodes].index(nodes[-1].type)]
        return "".join(node.label or f" -> {node.type}" for node in nodes)

"""Builds the finding that a generated program would get early on, for the real recipes to patch."""

from collections import Counter
from functools import cached_property
from pathlib import Path
from types import SimpleNamespace

from draft import Node, Program
from msgspec.structs import replace

from stanch.diagnose.measure.holders import Holder, State
from stanch.diagnose.measure.snapshot_tree import SnapshotTree
from stanch.diagnose.model import Finding, Line, ProcessName
from stanch.recording.events import Garbage, HolderNode, Snapshot
from stanch.treat.editing.source import Sources
from stanch.treat.leak_context import LeakContext

_ITEMS, _SECONDS = 1000, 20.0
_ITEM_BYTES = 50_000


def _nodes(program: Program) -> list[HolderNode]:
    """Return a snapshot's nodes. The path comes first, so a key on the path is also a depth."""
    nodes: list[HolderNode] = []

    def add(node: Node, parent: int | None, instances: int) -> None:
        key = len(nodes)
        is_holder = key == len(program.path) - 1
        is_list = is_holder and node.type == "list"
        is_heavy = node.type in ("ndarray", "Tensor") and not node.below
        nodes.append(
            HolderNode(
                key=key,
                parent=parent,
                label=node.label,
                type=node.type,
                instances=instances,
                sites={0: _ITEMS * (_ITEM_BYTES if is_heavy else 100)},
                length=_ITEMS if is_list else None,
                graph_nodes=5 * _ITEMS * (is_holder and program.cause == "autograd_retention"),
            )
        )
        for child in node.below:
            add(child, key, _ITEMS)

    for depth, node in enumerate(program.path):
        add(node, depth - 1 if depth else None, 1)
    return nodes


class StatedLeak(LeakContext):
    def __init__(self, program: Program, folder: Path) -> None:
        self._program, self._folder = program, folder
        is_held = bool(program.path)
        finding = Finding(
            verdict="leak",
            cause=program.cause,
            process=ProcessName(1, "train.py", True, "host", None),
            bytes_per_second=_ITEMS * _ITEM_BYTES / _SECONDS,
            lines=[self._line(*program.keeps, "keeps" if is_held else "allocates")],
            holder="".join(node.label for node in program.path) or None,
            why="",
            advice="",
        )
        process = SimpleNamespace(findings=[finding], comparison=None)
        super().__init__(finding, None, process, None, Sources(), {})

    def _line(self, name: str, number: int, role: str) -> Line:
        text = self._program.files[name].splitlines()[number - 1].strip()
        return Line(str(self._folder / name), number, role, "<module>", text)

    @cached_property
    def snapshot(self) -> Snapshot:
        return Snapshot(
            process=1,
            time=_SECONDS,
            pause=0.0,
            nodes=_nodes(self._program),
            unowned={},
            garbage=Garbage() if self._program.path else Garbage({0: _ITEM_BYTES}, ["Episode"]),
            collector_on="gc.disable()" not in self._program.files["train.py"],
            user_files=self._seen_files,
        )

    @cached_property
    def holder(self) -> Holder | None:
        if not self._program.path:
            return None
        tree = SnapshotTree(self.snapshot)
        node = tree.nodes[len(self._program.path) - 1]
        size = tree.walked_bytes(node.key)
        earlier = replace(node, length=node.length and node.length // 2)
        states = [
            State(_SECONDS / 2, earlier, Counter({0: size // 2}), 0, 0.0, size // 2, 0),
            State(_SECONDS, node, Counter({0: size}), 0, 0.0, size, 0),
        ]
        return Holder(tree, states, node.type == "list", Counter({0: size // 2}))

    @cached_property
    def stack(self) -> list[Line]:
        return [self._line("train.py", self._program.call, "causes")]

    @cached_property
    def _seen_files(self) -> list[str]:
        return [str(self._folder / name) for name in self._program.files]

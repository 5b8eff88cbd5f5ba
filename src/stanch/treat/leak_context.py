"""A leak, with what a recipe needs to patch it."""

import ast
import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import NamedTuple

import libcst as cst
from msgspec import structs

from stanch.diagnose.case import Case, ProcessCase
from stanch.diagnose.diagnosis import Examination
from stanch.diagnose.measure.growth import Growth
from stanch.diagnose.measure.holders import Holder
from stanch.diagnose.measure.snapshot_tree import SnapshotTree
from stanch.diagnose.model import HOST_POOL, Finding, Line
from stanch.recording.events import HolderNode, Snapshot
from stanch.treat.clearance.following import Follower
from stanch.treat.clearance.shapes import Clearance, clear
from stanch.treat.editing.source import Source, Sources, Syntax, last_name, moved, names_in
from stanch.treat.editing.stores import Store, needs_a_call, stores_in, stores_of
from stanch.treat.evidence.project import Project, Use
from stanch.treat.evidence.reading import Read, key_at, may_want_any, names_of, reads_of

_project_of = lru_cache(maxsize=1)(Project)  # Several leaks share one project.


class Container(NamedTuple):
    target: cst.BaseExpression
    type: str
    items_per_second: float


@dataclass
class LeakContext:
    finding: Finding
    growth: Growth | None
    process: ProcessCase
    case: Case
    sources: Sources
    # By real path, these are the texts that the job ran in place of its source files.
    patched_texts: Mapping[str, bytes]

    def _in_sources(self, lines: list[Line]) -> list[Line]:
        """Renumber lines from the texts that ran to the sources, dropping patched lines."""
        found = []
        for line in lines:
            text = self.patched_texts.get(os.path.realpath(line.file))
            if text and (source := self.sources.find(line.file)):
                numbers, is_same = moved(text, source.content, line.line)
                found += [structs.replace(line, line=number) for number in numbers if is_same]
            else:
                found.append(line)
        return found

    @cached_property
    def blamed(self) -> list[Line]:
        """Return the finding's lines, adding the storing line if the cause left it out."""
        lines = self.finding.lines
        if self.holder and all(line.role != "keeps" for line in lines):
            lines = lines + self.case.lines.at(self.holder.node.keeps[:1], "keeps")
        return self._in_sources(lines)

    @property
    def holder(self) -> Holder | None:
        return self.growth.holder if self.growth else None

    @property
    def holder_name(self) -> str:
        """Return the last name in the holder's path."""
        path = re.sub(r"\[.*?\]", "", self.finding.holder or "")
        return "".join(re.findall(r"\w+", path)[-1:])

    @cached_property
    def containers(self) -> list[Container]:
        """Return the container that is stored into, then the outer ones: `logs[key]`, `logs`.

        The diagnosed holder may lie deeper, if a few large or ever longer items were taken for it.
        """
        if not (holder := self.holder) or not (store := self.store):
            return []
        path = holder.tree.lineage(holder.node.key)
        named = [n for n, node in enumerate(path) if node.label.endswith(self.holder_name)]
        if not named or store.name != self.holder_name:
            return [Container(store.target, holder.node.type, self.items_per_second)]
        pairs = zip(reversed(store.targets), path[named[-1] :], strict=False)
        return [Container(each, node.type, self._pace_of(node)) for each, node in pairs][::-1]

    def _pace_of(self, node: HolderNode) -> float:
        if self.holder and node.key == self.holder.node.key:
            return self.items_per_second
        trees = self.process.comparison.trees if self.process.comparison else []
        seen = [(t.time, t.nodes[node.key].length or 0) for t in trees if node.key in t.nodes]
        return (seen[-1][1] - seen[0][1]) / (seen[-1][0] - seen[0][0]) if seen[1:] else 0

    @property
    def container_type(self) -> str:
        """Return the type of the object that is stored into, or "" if no snapshot shows it."""
        is_seen = self.store and self.containers and self.containers[0].target is self.store.target
        return self.containers[0].type if is_seen else ""

    @property
    def item_type(self) -> str:
        if holder := self.holder:
            tree, keys = holder.tree, [holder.node.key]
        elif self.snapshot:  # The container does not grow, as when forks copy it.
            tree = SnapshotTree(self.snapshot)
            keys = [key for key in tree.nodes if tree.path(key) == self.finding.holder]
        else:
            return ""
        return next((item.type for key in keys for item in tree.children.get(key, [])), "")

    @property
    def fields(self) -> list[HolderNode]:
        """Return the nodes that the holder's items refer to."""
        if self.holder is None:
            return []
        children = self.holder.tree.children
        items = children.get(self.holder.node.key, [])
        return [field for item in items for field in children.get(item.key, [])]

    @property
    def snapshot(self) -> Snapshot | None:
        return next(reversed(self.process.series.snapshots), None)

    def version(self, package: str) -> tuple[int, ...]:
        """Return the package's major and minor version, or () if the job has not loaded it."""
        text = self.snapshot.versions.get(package, "") if self.snapshot else ""
        return tuple(int(number) for number in re.findall(r"\d+", text)[:2])

    @property
    def items_per_second(self) -> float:
        holder = self.holder
        if holder is None or not holder.is_container or not holder.seconds:
            return 0
        return (holder.last.length - holder.states[0].length) / holder.seconds

    @property
    def seconds_between_jumps(self) -> float:
        """Return the time between jumps if the leak is a staircase, or else zero."""
        return self.growth.life.cycle_seconds if self.growth and self.growth.life else 0

    def items_in(self, seconds: float, container: Container | None = None) -> int:
        """Return a round number of items that the holder gains within that time."""
        gained = seconds * (container or self).items_per_second
        steps: list[int] = [digit * 10**power for power in range(7) for digit in (1, 2, 5)][1:]
        return max((step for step in steps if step <= gained), default=steps[0])

    @property
    def is_fed_as_a_metric(self) -> bool:
        """Return whether the list is filled through a library's object, such as a metric."""
        # A list has no `update`, so that call must be to an object that owns the list.
        method = last_name(self.store.node) if self.store else ""
        return method == "update" and self.container_type == "list"

    @property
    def is_kept_by_own_code(self) -> bool:
        """Return whether the job's own code fills the holder, so no library is to blame."""
        return bool(
            self.holder and self.holder.is_container and self.holder.node.keeps and self.store
        )

    @cached_property
    def stack(self) -> list[Line]:
        """Return the stack of the user's allocation site that grew most, innermost first."""
        gains = self.growth.gains() if self.growth else Counter()
        sites = self.case.lines.sites(gains or (self.holder.last.sites if self.holder else gains))
        stack = next((site.stack for site, _ in sites if site.in_user_code), [])
        return self._in_sources(self.case.lines.at(stack, "causes"))

    @cached_property
    def lines(self) -> list[Line]:
        """Return the patchable lines of the finding, followed by those of the stack."""
        lines = {(line.file, line.line): line for line in (*self.blamed, *self.stack)}
        return [line for line in lines.values() if self.sources.find(line.file)]

    def nodes(
        self, kind: type[Syntax], lines: list[Line] | None = None
    ) -> Iterator[tuple[Source, Syntax]]:
        for line in self.lines if lines is None else lines:
            if source := self.sources.find(line.file):
                yield from ((source, node) for node in source.at(line.line, kind))

    @cached_property
    def _seen_files(self) -> list[str]:
        sites = self.case.timeline.recording.sites.values()
        seen = sorted({place.file for site in sites if site.in_user_code for place in site.stack})
        return list(dict.fromkeys([line.file for line in self.lines] + seen))

    def files(self, mentioning: str = "") -> Iterator[Source]:
        """Return the user's files that the job was seen in, those of this leak first.

        Parsing is slow, so a file that lacks the text `mentioning` is left out.
        """
        paths = (path for path in self._seen_files if _mentions(Path(path), mentioning))
        return filter(None, map(self.sources.find, paths))

    def calls_to(self, name: str) -> list[tuple[Source, cst.Call]]:
        """Return the calls in the user's files to any function or method of that name."""
        calls = ((source, call) for source in self.files(name) for call in source.all(cst.Call))
        return [(source, call) for source, call in calls if last_name(call) == name]

    @cached_property
    def project(self) -> Project:
        loaded = self.snapshot.user_files if self.snapshot else []
        return _project_of(
            frozenset([*self._seen_files, *loaded]), tuple(self.sources.replaced.items())
        )

    @property
    def unread_code(self) -> str:
        """Return the text to show in place of a line when `use_of` returns None."""
        return f"{next(iter(self.project.unread), 'code')} (which could not be read)"

    def use_of(self, source: Source, node: cst.BaseExpression) -> Use | None:
        """Return the `ast` node for a libcst one, or None if any of the code is unreadable."""
        found = self.project.find(source.path, source.end_of(node), source.code(node))
        return None if self.project.unread else found

    def statement_at(self, use: Use) -> tuple[Source, cst.CSTNode] | None:
        """Return the libcst statement that contains an `ast` node, the reverse of `use_of`."""
        line, paths = vars(use.node)["lineno"], (*self._seen_files, use.code.path)
        source = self.sources.find(next(p for p in paths if os.path.realpath(p) == use.code.path))
        return (source, source.statement_of(source.at(line, cst.Name)[0])) if source else None

    @cached_property
    def filled(self) -> tuple[Store, Use] | None:
        """Return the store and its container, if a patch can name that without a call."""
        if not (self.store and self.holder) or needs_a_call(self.store.target):
            return None
        container = self.use_of(self.store.source, self.store.target)
        return (self.store, container) if container else None

    def reads_of_any_item(self, target: cst.BaseExpression) -> list[Read]:
        """Return the reads that rule out a cap, such as a mean, a plot or a late look-up."""
        assert self.store
        if not (use := self.use_of(self.store.source, target)):
            return [Read(self.unread_code, is_whole=True)]
        reads, key = reads_of(self.project, use), ast.unparse(key_at(use) or use.node)
        return [read for read in reads if read.is_whole or may_want_any(read, key)]

    def expression_at(self, use: Use) -> tuple[Source, cst.BaseExpression] | None:
        if not (found := self.statement_at(use)):
            return None
        source, line = found[0], vars(use.node)["lineno"]
        kinds = (cst.Subscript, cst.Attribute, cst.Name)
        near = (each for each in source.at(line, cst.BaseExpression) if isinstance(each, kinds))
        return next(((source, each) for each in near if self.use_of(source, each) == use), None)

    def clear(
        self,
        source: Source,
        nodes: list[cst.BaseExpression],
        shape: Callable[[list[Use], Follower], str],
    ) -> Clearance:
        """Decide whether a patch of that shape, at these expressions, keeps the results."""
        uses = [use for node in nodes if (use := self.use_of(source, node))]
        if len(uses) < len(nodes):
            return Clearance(f"It may matter to {self.unread_code}.")
        return clear(self.project, partial(shape, uses))

    def stores_at(self, lines: list[Line]) -> list[Store]:
        return [store for pair in self.nodes(cst.CSTNode, lines) for store in stores_of(*pair)]

    @cached_property
    def store(self) -> Store | None:
        stores = self.stores_at([line for line in self.blamed if line.role == "keeps"])
        near = [store for store in self.stores_at(self.lines) if not store.replaces]
        named = [store for store in stores + near if store.name == self.holder_name]
        return next(iter(named or stores or self._stores_by_name() or self._by_alias()), None)

    def _stores_by_name(self) -> list[Store]:
        """Return the one assignment that extends a variable named like the holder, if unique."""
        keys = re.findall(r"\['(\w+)'\]$", self.finding.holder or "")
        name = next(iter(keys), self.holder_name)  # A PyTorch module keeps its buffers in a dict.
        found = [
            store
            for source in (self.files(name) if self.finding.holder else ())
            for store in stores_in(source)
            if last_name(store.target) == name
            and not isinstance(store.node, cst.Call)
            and (isinstance(store.node, cst.AugAssign) or name in names_in(store.value))
        ]
        return found if len(found) == 1 else []

    def _by_alias(self) -> list[Store]:
        """Return the one call that adds to the holder under an alias, as in a hook's closure."""
        found = []
        for source in self.files() if self.holder and self.holder.is_container else ():
            for store in (each for each in stores_in(source) if isinstance(each.node, cst.Call)):
                use = self.use_of(source, store.target)
                if use and self.holder_name in {v.name for v in names_of(self.project, use)}:
                    found.append(store)
        return found if len(found) == 1 else []

    @cached_property
    def rounds(self) -> list[tuple[Source, cst.IndentedBlock]]:
        """Return the loop bodies on the way to the leak, the likeliest training loop first.

        Where a library has the loop, the functions that it calls stand for its body.
        """
        found = list(self.nodes(cst.SimpleStatementLine, self.stack[::-1] + self.blamed))
        bodies = [(s, loop.body) for s, line in found for loop in s.loops_around(line)[:1]]
        for source, line in found:
            scope = source.scope_of(line)
            if isinstance(scope, cst.FunctionDef) and not self.calls_to(scope.name.value):
                bodies.append((source, scope.body))
        return [(source, body) for source, body in bodies if isinstance(body, cst.IndentedBlock)]


def _mentions(path: Path, name: str) -> bool:
    try:
        return path.is_file() and name.encode() in path.read_bytes()
    except OSError:
        return False


def leaks_in(
    whole: Examination, sources: Sources, patched_texts: Mapping[str, bytes] = {}
) -> list[LeakContext]:
    """Return a context for each leak in the pool that leaks first. Workers may share a leak."""
    first = next((f.pool for f in whole.diagnosis.findings if f.verdict == "leak"), HOST_POOL)
    diagnosis, case, _ = whole.by_pool()[first]
    return [
        LeakContext(finding, growth, process, case, sources, patched_texts)
        for finding in diagnosis.findings
        if finding.verdict == "leak"
        for process in case.processes
        for own, growth, _ in process.explained
        if own.process == finding.process and own.lines is finding.lines
    ]

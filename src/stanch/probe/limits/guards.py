"""Reads the code around a container: which lines fill it, and what limit they enforce."""

from __future__ import annotations

import ast
import io
import re
from collections import deque
from functools import partial
from typing import Any, List, Tuple

from ..experiments.overfill import Overfill
from ..heap.iterators import position_in_file
from ..heap.walk import ROOT, HeapWalk
from ..holders.labels import ANY_ITEM
from ..holders.tree import TreeNode
from ..records import Ceiling, Doubt, Place
from ..timeout import attempt
from .accesses import GROWS, SETS_ITEM, SHRINKS, WRAPS, Access, last_name, mentions
from .conditions import Reading, ends_episode, is_for_another_mode, number, readings, ways_to
from .key_sets import are_of_a_limited_set, keys_of, size_of_data_set
from .learners import time_limits
from .loops import final_length, is_read_after, progress_in, spans
from .scopes import UNKNOWN, CodeIndex, Scope

_LAST_NAME = re.compile(r"(\w+)\W*$")
_RECURRING_HOOK = re.compile(r"_?on_\w*(epoch|rollout|valid|eval|test|batch|step|log|save)")
_OWNERS_READ = 4
_OVERSHOOT = 1.1
Accesses = List[Tuple[Scope, Access]]


def _place(scope: Scope, line: int) -> Place:
    return Place(scope.path, line, scope.name)


def _makes_once(scope: Scope, access: Access) -> bool:
    """Return whether it is `x = []` outside any loop, where `x` ends with this run of its code."""
    name, code = access.subject, scope.code
    if access.loops or not isinstance(name, ast.Name) or not isinstance(name.ctx, ast.Store):
        return False
    own = {*code.co_varnames, *code.co_cellvars} - {*code.co_varnames[: code.co_argcount]}
    return scope.name == "<module>" or name.id in own


def _is_past(scope: Scope, access: Access) -> bool:
    """Return whether it is a statement of a script that has run, and never will again."""
    return scope.name == "<module>" and not access.loops and access.line < scope.line


class Guards:
    """Reads the guards of one node. A guard is a test or a trim that limits a container."""

    def __init__(self, code: CodeIndex, walk: HeapWalk, node: TreeNode) -> None:
        self._code, self._walk, self._node = code, walk, node
        self._path: list[Any] = []  # The node's object is first, and then those that lead to it.
        self._work_loops: set[int] = set()
        self.overfill: Overfill | None = None
        index = node.objects[0 if node.is_chain else -1]
        while index != ROOT and len(self._path) <= _OWNERS_READ * (1 + node.is_chain):
            self._path.append(walk.item(index))
            index = walk.parent(index)

    def _accesses_to(self, step: int, name: str = "") -> Accesses:
        container = self._path[step + 1] if self._path[step + 1 :] else self
        return self._code.accesses_to(self._path[step], container, name)

    def read(self, is_level: bool) -> None:
        named = next((node.label for node in self._node.lineage() if node.label != ANY_ITEM), "")
        match = _LAST_NAME.search(named)
        name = match.group(1) if match else ""
        for owner in self._path:
            self._code.add_owner(owner, name)
        for item in (item for item in self._path if isinstance(item, (list, dict, deque, set))):
            self._code.follow(item, name)
        own = self._accesses_to(0, name if named == self._node.label else "")
        owners = [self._accesses_to(step) for step in range(1, len(self._path))]
        self._node.keeps = self._keeping_lines(own, owners)
        stores = [_place(s, t.line) for s, t in own if not s.is_user and self._grows(t)]
        self._node.library_keeps = [at for at in dict.fromkeys(stores) if at.file[:1] == "/"][:6]
        # Nothing adds to the container, so the line that made it is named.
        if is_level and not self._node.keeps:
            made = [(s, t) for s, t in own if s.is_user and s.name == "__init__"]
            self._node.keeps = [_place(scope, access.line) for scope, access in made[:1]]
        if self._node.ceiling:
            return

        growers = [(scope, access) for scope, access in own if self._grows(access)]
        ways = [way for grower in growers for way in ways_to(self._code, *grower)]
        self._work_loops = {id(vars(loop).get("test")) for _, way in ways for loop in way.loops}
        # Replacing an owner empties the container too.
        resets = [(s, t) for group in (own, *owners) for s, t in group if t.action == SHRINKS]
        for method in {scope.name for scope, _ in resets if not scope.is_user} - {"__init__"}:
            for owner in self._path:
                self._code.add_owner(owner, method)
        for scope, access in own:
            self._read_trim(scope, access)
            if self._grows(access):
                self._read_admission(scope, access)
                self._read_cursor(scope, access)
            else:
                self._read_removal(scope, access, is_own=True)
        for scope, access in resets:
            if (scope, access) not in own:
                self._read_removal(scope, access, is_own=False)
        renewed_in = [
            {id(loop) for _, way in ways_to(self._code, *reset) for loop in way.loops}
            for reset in resets
        ]
        self._read_rollout(ways, renewed_in)
        self._read_episode(ways, renewed_in)
        self._read_collecting(growers, resets)
        self._read_comprehension()
        self._read_keys()
        if self._node.episode_end:
            self._node.guards += time_limits(self._walk)
        elif all(guard.rule == "loop" for guard in self._node.guards):  # A long one is no limit.
            self._read_reset([(s, t) for s, t in own if s.is_user and t.empties])

    def _grows(self, access: Access) -> bool:
        is_mapping = issubclass(type(self._path[0]), dict)
        return access.action == GROWS or (access.action == SETS_ITEM and is_mapping)

    def _keeping_lines(self, own: Accesses, owners: list[Accesses]) -> list[Place]:
        """Return the user's storing lines. If a library stores, the line is the call to it."""
        found = [(s, t) for s, t in own if s.is_user and self._grows(t)]
        for group in owners:
            stores = [(s, t) for s, t in group if s.is_user and t.action == GROWS]
            found = found or [(s, t) for s, t in stores if not _is_past(s, t)]
        if not found:  # The line may write to an array, or be like `self.head = link`.
            found = [(s, t) for s, t in own if s.is_user and (t.loops or not s.has_frame)]
        live = [(scope, access) for scope, access in found if ways_to(self._code, scope, access)]
        places = {(scope.path, access.line): _place(scope, access.line) for scope, access in live}
        return [places[key] for key in sorted(places)[:6]]

    def _read_trim(self, scope: Scope, access: Access) -> None:
        """Read a limit like `del x[:-N]`, or `x[step % N] = item` for a dict."""
        applies = self._grows(access) or access.action != SETS_ITEM
        if access.limit is not None and applies and ways_to(self._code, scope, access):
            length = len(self._path[0]) if hasattr(self._path[0], "__len__") else UNKNOWN
            self._offer(scope, access.line, (length, number(scope, access.limit)))

    def _read_cursor(self, scope: Scope, access: Access) -> None:
        """Read a limit like `x[at] = item`, with `at = (at + 1) % N` or `if at == N: at = 0`."""
        cursor = last_name(access.key) if access.key else ""
        for move in scope.accesses if cursor else ():
            if last_name(move.subject) == cursor and move.action == WRAPS:
                self._read_trim(scope, move)
            elif last_name(move.subject) == cursor and move.action == SHRINKS:
                self._read_removal(scope, move, is_own=False)

    def _read_admission(self, scope: Scope, access: Access) -> None:
        """Read a limit like `if len(x) < N: x.append(item)`."""
        for way_scope, way in ways_to(self._code, scope, access):
            for test, outcome in way.conditions:
                if mentions(way_scope.meaning_of(test), access.subject):
                    for reading in readings(way_scope, test, not outcome):
                        if UNKNOWN not in reading:
                            self._offer(way_scope, test.lineno, reading)

    def _read_removal(self, scope: Scope, access: Access, is_own: bool) -> None:
        """Read a limit like `while self.used > self.budget: x.pop(0)`."""
        last_test = access.conditions[-1][0] if access.conditions else None
        for way_scope, way in ways_to(self._code, scope, access):
            for test, outcome in way.conditions:
                if ends_episode(test) and access.action == SHRINKS:
                    self._node.episode_end = _place(way_scope, test.lineno)
                is_loop = any(vars(loop).get("test") is test for loop in way.loops)
                if id(test) in self._work_loops or (is_loop and test is not last_test):
                    continue  # The test says how long the job runs, not how much it keeps.
                for reading in readings(way_scope, test, outcome):
                    may_limit = is_own and way is access and not _makes_once(scope, access)
                    if UNKNOWN not in reading or may_limit:
                        self._offer(way_scope, test.lineno, reading)
                    elif way is access and access.action == SHRINKS and not access.empties:
                        self._node.doubt = Doubt("outer", _place(scope, test.lineno))

    def _read_rollout(self, ways: Accesses, renewed_in: list[set[int]]) -> None:
        """Read the limit of a container that a counted loop fills and an outer loop resets."""
        for scope, way in ways:
            for loop in way.loops:
                if any(loops and id(loop) not in loops for loops in renewed_in):
                    self._offer_loop(scope, loop, way)

    def _read_episode(self, ways: Accesses, renewed_in: list[set[int]]) -> None:
        """Note a loop like `while not done` that fills a container which each episode renews."""
        for scope, way in ways:
            callers = [
                loop for _, call in ways_to(self._code, scope, way)[1:] for loop in call.loops
            ]
            for depth, loop in enumerate(way.loops):
                around = {*map(id, [*callers, *way.loops[:depth]])}
                is_renewed = any(loops & around or not around for loops in renewed_in)
                if isinstance(loop, ast.While) and ends_episode(loop.test) and is_renewed:
                    self._node.episode_end = _place(scope, loop.test.lineno)

    def _read_collecting(self, growers: Accesses, resets: Accesses) -> None:
        """Read the limit of a container that a function makes, fills in one loop, and then uses."""
        for scope, access in growers if len(growers) == 1 else ():
            is_own = any(s is scope and not t.loops and t.line < access.line for s, t in resets)
            if is_own and scope.has_frame and access.loops:
                loop = access.loops[0]
                if is_read_after(scope, loop, access.subject):
                    self._read_source(scope, loop, access)

    def _read_source(self, scope: Scope, loop: ast.stmt, grower: Access) -> None:
        """Read how far a collecting loop has come in what it reads."""
        position, count = scope.outermost_loop, len(self._node.guards)
        if isinstance(loop, ast.While):
            files = (value for value in scope.variables.values() if isinstance(value, io.IOBase))
            position = position_in_file(files)
        if not spans(loop, scope.line):
            return
        if position and position.total and position.is_in_bytes:
            reading = position.total - position.left, position.total
            self._offer(scope, loop.lineno, reading, rule="source")
        elif isinstance(loop, ast.For):
            self._offer_loop(scope, loop, grower)
            if position is None and len(self._node.guards) == count:
                self._node.doubt = Doubt("source", _place(scope, loop.lineno))

    def _read_keys(self) -> None:
        """Read the limit of a cache of a data set's items, or a sign that a table will fill."""
        node, keys = self._node, keys_of(self._path[0]) if len(self._node.objects) == 1 else []
        place = next(iter(node.keeps + node.library_keeps), None)
        sizes = (size_of_data_set(keys, owner) for owner in self._path[1:])
        if not (keys and node.length):
            return
        size = next(filter(None, sizes), 0)
        if size > node.length:
            node.guards.append(Ceiling(node.length, size, "keys", place))
        elif are_of_a_limited_set(keys, node.length):
            node.doubt = Doubt("keys")

    def _read_reset(self, resets: Accesses) -> None:
        """Note a statement that will empty the container, in a loop or a hook that recurs."""
        for scope, access in resets:
            ways = ways_to(self._code, scope, access)
            recurs = any(way.loops or _RECURRING_HOOK.match(each.name) for each, way in ways)
            if recurs and not is_for_another_mode(scope, access.conditions):
                self._node.doubt = self._node.doubt or Doubt("reset", _place(scope, access.line))

    def _offer_loop(self, scope: Scope, loop: ast.stmt, grower: Access) -> None:
        is_direct = self._grows(grower) and self._node.length is not None
        length = len(self._path[0]) if is_direct and hasattr(self._path[0], "__len__") else UNKNOWN
        for reading in progress_in(scope, loop, grower, length):
            self._offer(scope, loop.lineno, reading, rule="loop")

    def _read_comprehension(self) -> None:
        result = self._walk.unfinished.results.get(id(self._path[0]))
        if result is None:
            return
        code, line = result.frame.f_code, result.frame.f_lineno
        place, length = Place(code.co_filename, line, code.co_name), len(self._path[0])
        scopes = (s for s in self._code.user_scopes if (s.code, s.line) == (code, line))
        scope = next(scopes, None)
        self._node.keeps = [place] if scope else []
        limit = final_length(scope, length, result.loops)
        if limit is not UNKNOWN:
            self._node.guards.append(Ceiling(length, limit, "loop", place))

    def _offer(self, scope: Scope, line: int, reading: Reading, rule: str = "code") -> None:
        level, limit = reading
        if UNKNOWN in reading:
            self._node.unread_guard = _place(scope, line)
            if scope.function and len(self._node.objects) == 1 and Overfill.can_fill(self._path[0]):
                place = self._node.unread_guard
                self.overfill = Overfill(self._path[0], scope.function, scope.variables, place)
        elif 0 < level <= limit * _OVERSHOOT + 1 and 0 < limit < float("inf"):
            self._node.guards.append(Ceiling(level, limit, rule, _place(scope, line)))


def read_guards(
    code: CodeIndex, walk: HeapWalk, nodes: list[TreeNode], is_level: bool = False
) -> dict[int, Overfill]:
    """Fill in what limits each node. Return, by key, the experiments for limits that are unread."""
    experiments = {}
    for node in nodes:
        guards = Guards(code, walk, node)
        attempt(partial(guards.read, is_level), seconds=3)
        if guards.overfill:
            experiments[node.key] = guards.overfill
    return experiments

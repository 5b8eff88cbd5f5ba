"""One of the user's files as a syntax tree, and ways to find things in it."""

import difflib
import functools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import TypeVar

import libcst as cst
from libcst.metadata import MetadataWrapper, ParentNodeProvider, PositionProvider

from stanch.probe.origin import is_user_file

Syntax = TypeVar("Syntax", bound=cst.CSTNode)
Loop = cst.For | cst.While
LEAVES_BLOCK = (cst.Return, cst.Continue, cst.Break, cst.Raise)
# These folders hold model hubs' code and Ray's copies of the job.
_DOWNLOADED = ("/.cache/", "/runtime_resources/")
_SCOPES = (cst.FunctionDef, cst.Lambda, cst.ClassDef, cst.Module)


class UnpatchableError(Exception):
    """A file cannot be patched. The message says why, as the end of a sentence about it."""


def outer_of(node: cst.CSTNode) -> cst.BaseExpression | None:
    """Return the outer container: `logs` for `logs[key]` and `logs.setdefault(key, [])`."""
    match node:
        case cst.Subscript(value=outer):
            return outer
        case cst.Call(func=cst.Attribute(value=outer, attr=cst.Name(value="setdefault"))):
            return outer
    return None


def last_name(node: cst.CSTNode) -> str:
    """Return the last name in an expression: `c` for `a.b.c`, `a.c(...)` and `c[0]`."""
    while isinstance(node, cst.Call | cst.Subscript):
        node = node.func if isinstance(node, cst.Call) else node.value
    node = node.attr if isinstance(node, cst.Attribute) else node
    return node.value if isinstance(node, cst.Name) else ""


@functools.cache  # libcst rebuilds a node to list its children.
def _children(node: cst.CSTNode) -> list[cst.CSTNode]:
    return list(node.children)


@functools.cache
def _subtree(node: cst.CSTNode) -> list[cst.CSTNode]:
    found, waiting = [], [node]
    while waiting:
        found.append(waiting.pop())
        waiting += reversed(_children(found[-1]))
    return found


def inside(node: cst.CSTNode, kind: type[Syntax]) -> list[Syntax]:
    """Return the nodes of that kind within a node, itself included, in the order of the text."""
    return [part for part in _subtree(node) if isinstance(part, kind)]


def names_in(node: cst.CSTNode) -> set[str]:
    return {name.value for name in inside(node, cst.Name)}


def moved(old: bytes, new: bytes, line: int) -> tuple[range, bool]:
    """Return where an old line lies in the new text, and whether it is unchanged there."""
    matcher = difflib.SequenceMatcher(None, old.splitlines(), new.splitlines(), False)
    for tag, start, end, new_start, new_end in matcher.get_opcodes():
        if start < line <= end:
            same = new_start + line - start
            return (
                (range(same, same + 1), True)
                if tag == "equal"
                else (range(new_start + 1, new_end + 1), False)
            )
    return range(0), False


def check_is_users(path: str) -> None:
    real = os.path.realpath(path)
    if not is_user_file(real) or any(mark in real for mark in _DOWNLOADED):
        raise UnpatchableError("it belongs to an installed library")


class File:
    """A file's path, with its text before any patch."""

    def __init__(self, path: str, content: bytes) -> None:
        self.path, self.content, self.encoding = path, content, "utf-8"


class Source(File):
    def __init__(self, path: str, content: bytes | None = None) -> None:
        check_is_users(path)
        try:
            super().__init__(path, Path(path).read_bytes() if content is None else content)
            wrapper = MetadataWrapper(cst.parse_module(self.content))
            self.module, self.encoding = wrapper.module, wrapper.module.encoding
            self._positions = wrapper.resolve(PositionProvider)
            self._parents = wrapper.resolve(ParentNodeProvider)
        except OSError as error:
            raise UnpatchableError(f"it cannot be read: {error.strerror}") from None
        except (cst.ParserSyntaxError, SyntaxError, UnicodeError, RecursionError):
            raise UnpatchableError("it cannot be parsed as Python") from None
        if self.module.bytes != self.content:
            raise UnpatchableError("its layout would not survive an edit")

    def code(self, node: cst.CSTNode) -> str:
        """Return a node's code, with parentheses around an expression that spans lines."""
        code = self.module.code_for_node(node)
        return f"({code})" if "\n" in code and isinstance(node, cst.BaseExpression) else code

    def text(self, line: int) -> str:
        found = b"".join(self.content.splitlines()[line - 1 : line])
        return found.decode(self.encoding).strip()

    def line_of(self, node: cst.CSTNode) -> int:
        return self._positions[node].start.line

    def end_of(self, node: cst.CSTNode) -> tuple[int, int]:
        """Return the line and column at which a node ends, in UTF-8 bytes as `ast` counts."""
        end = self._positions[node].end
        text = self.content.splitlines()[end.line - 1].decode(self.encoding)
        return end.line, len(text[: end.column].encode())

    def covers(self, node: cst.CSTNode, line: int) -> bool:
        return self.line_of(node) <= line <= self._positions[node].end.line

    def all(self, kind: type[Syntax]) -> list[Syntax]:
        return inside(self.module, kind)

    def at(self, line: int, kind: type[Syntax]) -> list[Syntax]:
        """Return the nodes of that kind that cover the line, outermost first."""
        return [node for node in self.all(kind) if self.covers(node, line)]

    def parent(self, node: cst.CSTNode) -> cst.CSTNode:
        return self._parents[node]

    def ancestors(self, node: cst.CSTNode) -> Iterator[cst.CSTNode]:
        while node is not self.module:
            yield (node := self.parent(node))

    def statement_of(self, node: cst.CSTNode) -> cst.CSTNode:
        """Return the nearest statement that has its own line, so that code can go around it."""
        while not isinstance(self.parent(node), cst.IndentedBlock | cst.Module):
            node = self.parent(node)
        return node

    def outside_comprehensions(self, node: cst.BaseExpression) -> cst.BaseExpression:
        around = [above for above in self.ancestors(node) if isinstance(above, cst.BaseComp)]
        return around[-1] if around else node

    def block_of(self, node: cst.CSTNode) -> list[cst.CSTNode]:
        block = self.parent(self.statement_of(node))
        assert isinstance(block, cst.IndentedBlock | cst.Module)
        return list(block.body)

    def scope_of(self, node: cst.CSTNode) -> cst.CSTNode:
        return next(above for above in self.ancestors(node) if isinstance(above, _SCOPES))

    def function_of(self, node: cst.CSTNode) -> str:
        """Return the name of the function around a node, as a stack trace gives it."""
        scope = self.scope_of(node)
        return scope.name.value if isinstance(scope, cst.FunctionDef) else "<module>"

    def loops_around(self, node: cst.CSTNode) -> list[Loop]:
        """Return the loops around a node within its own function, innermost first."""
        loops: list[Loop] = []
        for above in self.ancestors(node):
            if isinstance(above, _SCOPES):
                break
            if isinstance(above, Loop) and node is above.body:
                loops.append(above)
            node = above
        return loops

    def assigned_in(self, node: cst.CSTNode) -> set[str]:
        targets = [
            binding.target
            for kind in (cst.AssignTarget, cst.AugAssign, cst.AnnAssign, cst.For, cst.NamedExpr)
            for binding in inside(node, cst.CSTNode)
            if isinstance(binding, kind)
        ]
        aliases = [alias.name for alias in inside(node, cst.AsName)]
        unpacked = [part for t in (*targets, *aliases) for part in inside(t, cst.Element)]
        return {last_name(target) for target in (*targets, *aliases, *(p.value for p in unpacked))}


class Sources:
    """A cache that reads each file once, so that all patches and trials use the same text."""

    def __init__(self, replaced: dict[str, bytes] | None = None) -> None:
        """`replaced` maps paths to texts that are used in place of what is on disk."""
        self.replaced = {os.path.realpath(path): text for path, text in (replaced or {}).items()}
        self._read: dict[str, Source | UnpatchableError] = {}

    def find(self, path: str) -> Source | None:
        if path not in self._read:
            try:
                self._read[path] = Source(path, self.replaced.get(os.path.realpath(path)))
            except UnpatchableError as error:
                self._read[path] = error
        found = self._read[path]
        return found if isinstance(found, Source) else None

    def obstacle(self, path: str) -> str | None:
        return None if self.find(path) else str(self._read[path])

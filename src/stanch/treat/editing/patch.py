"""Edits to source files, which can be combined before they are carried out."""

import difflib
import os
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from typing import Any

import libcst as cst
from libcst.helpers import parse_template_expression

from stanch.treat.editing.source import File, Source, inside, names_in

_ATOMS = (cst.Name, cst.Attribute, cst.Subscript, cst.Call, cst.BaseList, cst.BaseDict)
_USUAL_ALIASES = {"numpy": "np", "tensorflow": "tf", "matplotlib.pyplot": "plt"}
_END_OF_PREAMBLE = (cst.FunctionDef, cst.ClassDef, cst.For, cst.While)


def _imports_in(statement: cst.CSTNode) -> list[cst.Import | cst.ImportFrom]:
    parts = statement.body if isinstance(statement, cst.SimpleStatementLine) else ()
    return [part for part in parts if isinstance(part, cst.Import | cst.ImportFrom)]


def _preamble(source: Source) -> list[cst.CSTNode]:
    body: list[cst.CSTNode] = list(source.module.body)
    ends = (i for i, part in enumerate(body) if any(inside(part, k) for k in _END_OF_PREAMBLE))
    return body[: next(ends, len(body))]


@dataclass
class Edits:
    """The edits to one file."""

    source: Source
    changes: list[tuple[cst.CSTNode, Callable[[Any], cst.CSTNode]]] = field(default_factory=list)
    ahead: list[tuple[cst.CSTNode, str]] = field(default_factory=list)
    behind: list[tuple[cst.CSTNode, str]] = field(default_factory=list)
    removed: list[cst.CSTNode] = field(default_factory=list)
    opening: list[str] = field(default_factory=list)  # These lines go after the file's imports.

    def __bool__(self) -> bool:
        return bool(self.changes or self.ahead or self.behind or self.opening)

    def change(self, node: cst.CSTNode, change: Callable[[Any], cst.CSTNode]) -> "Edits":
        self.changes.append((node, change))
        return self

    def rewrite(self, node: cst.BaseExpression, template: str) -> "Edits":
        """Replace an expression by the template, in which `{it}` is the old expression."""

        def filled(old: cst.BaseExpression) -> cst.CSTNode:
            if "{it}" not in template:
                return cst.parse_expression(template)
            is_argument = "({it})" in template and not isinstance(old, cst.Tuple)
            if not (is_argument or isinstance(old, _ATOMS) or old.lpar):
                old = old.with_changes(lpar=[cst.LeftParen()], rpar=[cst.RightParen()])
            return parse_template_expression(template, it=old)

        return self.change(node, filled)

    def helper(self, name: str, lines: list[str]) -> Callable[[str], str]:
        """Add a function of `item` with these lines, and return a formatter of calls to it.

        Patches are combined, so two helpers may share a name only if their lines are the same.
        """
        name = self.unused(name)
        self.opening.append("\n    ".join([f"\n\ndef {name}(item):", *lines]))
        return f"{name}({{}})".format

    def copying_helper(self, name: str, lines: list[str]) -> Callable[[str], str]:
        """Add a helper that copies `item`, runs the lines on the copy, and returns the copy."""
        return self.helper(
            name, [f"item = {self.module('copy')}.copy(item)", *lines, "return item"]
        )

    def set_argument(self, call: cst.Call, keyword: str, value: object) -> "Edits":
        given = cst.parse_expression(f"f({keyword}={value})")
        [argument] = inside(given, cst.Arg)[:1]

        def changed(old: cst.Call) -> cst.Call:
            others = [a for a in old.args if not (a.keyword and a.keyword.value == keyword)]
            return old.with_changes(args=[*others, argument])

        return self.change(call, changed)

    def remove(self, statement: cst.CSTNode) -> "Edits":
        self.removed.append(statement)
        return self

    def before(self, node: cst.CSTNode, code: str) -> "Edits":
        self.ahead.append((self.source.statement_of(node), code))
        return self

    def after(self, node: cst.CSTNode, code: str) -> "Edits":
        self.behind.append((self.source.statement_of(node), code))
        return self

    def at_top(self, block: cst.IndentedBlock, code: str) -> "Edits":
        has_docstring = any(
            isinstance(part, cst.Expr) and isinstance(part.value, cst.SimpleString)
            for part in block.body[0].children
        )
        return (self.after if has_docstring else self.before)(block.body[0], code)

    def every(self, seconds: int, block: cst.IndentedBlock, code: str, deed: str) -> "Edits":
        """Run the code at the top of the block, each time that `seconds` have passed."""
        last, now = self.unused(f"last_{deed}"), f"{self.module('time')}.monotonic()"
        # The time is kept in a list, so that any function can set it.
        self.opening.append(f"{last} = [{now}]")
        test = f"if {now} > {last}[0] + {seconds}:"
        return self.at_top(block, f"{test}\n    {code}\n    {last}[0] = {now}")

    def unused(self, name: str) -> str:
        taken = names_in(self.source.module)
        while name in taken:
            name += "_"
        return name

    def module(self, name: str) -> str:
        """Return the file's name for a module, adding an import if there is none."""
        for statement in _preamble(self.source):
            for part in _imports_in(statement):
                for alias in part.names if isinstance(part, cst.Import) else ():
                    if alias.evaluated_name == name:
                        return alias.evaluated_alias or name
        local = self.unused(_USUAL_ALIASES.get(name, name))
        self.opening.append(f"import {name}" + f" as {local}" * (local != name))
        return local


@dataclass(eq=False)
class Patch:
    name: str
    summary: str
    effect: str | None  # This says how results may change, and is None if they cannot.
    edits: list[Edits]
    grounds: str = ""  # This says why the patch keeps the results.
    # These are the names of a container from which the patch drops unread items.
    shortens: Collection[str] = ()


class _Editor(cst.CSTTransformer):
    def __init__(self, all_edits: list[Edits]) -> None:
        self._all_edits = all_edits

    def on_leave(self, original_node: Any, updated_node: Any) -> Any:
        ahead: list[Any] = []
        behind: list[Any] = []
        for edits in self._all_edits:
            for node, change in edits.changes:
                updated_node = change(updated_node) if node is original_node else updated_node
            ahead += _parsed(code for node, code in edits.ahead if node is original_node)
            behind += _parsed(code for node, code in edits.behind if node is original_node)
        if any(original_node in edits.removed for edits in self._all_edits):
            return cst.FlattenSentinel([*ahead, *behind])
        if ahead:  # Blank lines and comments stay above the inserted code.
            ahead[0] = ahead[0].with_changes(leading_lines=updated_node.leading_lines)
            updated_node = updated_node.with_changes(leading_lines=())
        if ahead or behind:
            return cst.FlattenSentinel([*ahead, updated_node, *behind])
        return updated_node


def _parsed(pieces: Iterable[str]) -> list[cst.BaseStatement]:
    """Parse each piece after a `pass`, or libcst takes leading blank lines for a file header."""
    return [each for code in pieces for each in cst.parse_module(f"pass\n{code}\n").body[1:]]


def _opening(source: Source, all_edits: list[Edits]) -> Edits:
    pieces = dict.fromkeys(piece for edits in all_edits for piece in edits.opening)
    # Functions, which start with a blank line, go last.
    code = "\n".join(sorted(pieces, key=lambda piece: piece.startswith("\n")))
    body, opening = source.module.body, Edits(source)
    imports = [statement for statement in _preamble(source) if _imports_in(statement)]
    if code and (imports or source.module.get_docstring() is not None):
        return opening.after(imports[-1] if imports else body[0], code)
    return opening.before(body[0], code) if code else opening


def edited(all_edits: Iterable[Edits]) -> dict[File, bytes]:
    by_file: dict[Source, list[Edits]] = {}
    for edits in all_edits:
        by_file.setdefault(edits.source, []).append(edits)
    return {
        source: source.module.visit(_Editor([_opening(source, own), *own])).bytes
        for source, own in by_file.items()
    }


def diff_of(files: dict[File, bytes]) -> str:
    lines = []
    for source, content in files.items():
        name = os.path.relpath(source.path)
        name = source.path if name.startswith("../") else name
        old, new = (
            [line.decode(source.encoding, "replace") for line in text.splitlines(keepends=True)]
            for text in (source.content, content)
        )
        for line in difflib.unified_diff(old, new, name, name, n=2):
            lines.append(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n")
    return "".join(lines)

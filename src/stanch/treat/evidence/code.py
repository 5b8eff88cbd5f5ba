"""One of the job's files, as Python's own syntax tree, which is far quicker than libcst's."""

import ast
import warnings
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, TypeVar

Syntax = TypeVar("Syntax", bound=ast.AST)
Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


class Variable(NamedTuple):
    scope: ast.AST | None  # None for an attribute, which goes by its name alone
    name: str


def called_name(call: ast.Call) -> str:
    func = call.func
    return func.attr if isinstance(func, ast.Attribute) else getattr(func, "id", "")


def parameters(function: Function) -> list[str]:
    own = function.args
    ordered = [*own.posonlyargs, *own.args, own.vararg, *own.kwonlyargs, own.kwarg]
    return [parameter.arg for parameter in ordered if parameter]


class Code:
    def __init__(self, path: str) -> None:
        """Raises OSError, SyntaxError, ValueError or RecursionError."""
        self.path = path
        self.text = Path(path).read_bytes()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            self.tree = ast.parse(self.text)
        self._nodes = list(ast.walk(self.tree))

    def all(self, kind: type[Syntax], mentioning: str = "") -> list[Syntax]:
        """The word only spares files that lack it."""
        is_spared = mentioning.isascii() and mentioning.encode() not in self.text
        return [] if is_spared else [node for node in self._nodes if isinstance(node, kind)]

    @cached_property
    def _parents(self) -> dict[ast.AST, ast.AST]:
        return {child: node for node in self._nodes for child in ast.iter_child_nodes(node)}

    def parent(self, node: ast.AST) -> ast.AST:
        return self._parents[node]

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        while node is not self.tree:
            yield (node := self._parents[node])

    def scope_of(self, node: ast.AST) -> ast.AST:
        scopes = Function | ast.ClassDef | ast.Module
        return next(above for above in self.ancestors(node) if isinstance(above, scopes))

    def place(self, node: ast.AST) -> str:
        line = next(n.lineno for n in (node, *self.ancestors(node)) if hasattr(n, "lineno"))
        return f"{Path(self.path).name}:{line}"

    def find(self, line: int, text: str) -> ast.expr | None:
        """The expression with that text, which starts on that line."""
        wanted = ast.unparse(ast.parse(f"({text}\n)", mode="eval"))
        near = [node for node in self.all(ast.expr) if abs(node.lineno - line) <= 1]
        same = [node for node in near if ast.unparse(node) == wanted]
        return min(same, key=lambda node: abs(node.lineno - line), default=None)

    @cached_property
    def _locals(self) -> set[Variable]:
        stored = [name for name in self.all(ast.Name) if not isinstance(name.ctx, ast.Load)]
        found = {Variable(self.scope_of(name), name.id) for name in stored}
        shared = set()
        for node in self._nodes:
            if isinstance(node, Function):
                found |= {Variable(node, name) for name in parameters(node)}
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
                found.add(Variable(self.scope_of(node), node.name))
            if isinstance(node, ast.Global | ast.Nonlocal):
                shared |= {Variable(self.scope_of(node), name) for name in node.names}
        return found - shared

    def variable(self, name: str, at: ast.AST) -> Variable:
        if isinstance(scope := self.scope_of(at), ast.ClassDef) and (scope, name) in self._locals:
            return Variable(None, name)
        functions = (above for above in self.ancestors(at) if isinstance(above, Function))
        return Variable(next((f for f in functions if (f, name) in self._locals), self.tree), name)

    @cached_property
    def imports(self) -> dict[str, str]:
        """What each imported name stands for. A relative one begins with its dots."""
        found = {}
        for plain in self.all(ast.Import):
            for alias in plain.names:
                top = alias.name.partition(".")[0]
                found[alias.asname or top] = alias.name if alias.asname else top
        for node in self.all(ast.ImportFrom):
            module = "." * node.level + (f"{node.module}." if node.module else "")
            found |= {alias.asname or alias.name: module + alias.name for alias in node.names}
        return found

    def dotted(self, node: ast.AST) -> str:
        """`torch.nn.functional.relu` for `F.relu`. Empty unless it is reached from an import."""
        if isinstance(node, ast.Attribute):
            return f"{owner}.{node.attr}" if (owner := self.dotted(node.value)) else ""
        if isinstance(node, ast.Name) and self.variable(node.id, node) not in self._locals:
            return self.imports.get(node.id, "")
        return ""

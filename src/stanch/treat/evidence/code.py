"""One of the job's files, as Python's own syntax tree, which is far quicker than libcst's."""

import ast
import warnings
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, TypeVar

Syntax = TypeVar("Syntax", bound=ast.AST)
Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp


class Variable(NamedTuple):
    scope: ast.AST | None  # This is None for an attribute, which goes by its name alone.
    name: str


def called_name(call: ast.Call) -> str:
    func = call.func
    return func.attr if isinstance(func, ast.Attribute) else getattr(func, "id", "")


def parameters(function: Function) -> list[str]:
    own = function.args
    ordered = [*own.posonlyargs, *own.args, own.vararg, *own.kwonlyargs, own.kwarg]
    return [parameter.arg for parameter in ordered if parameter]


class Code:
    def __init__(self, path: str, text: bytes | None = None) -> None:
        """Parse the file, or raise OSError, SyntaxError, ValueError or RecursionError."""
        self.path = path
        self.text = Path(path).read_bytes() if text is None else text
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            self.tree = ast.parse(self.text)
        self._nodes = list(ast.walk(self.tree))

    def all(self, kind: type[Syntax], mentioning: str = "") -> list[Syntax]:
        """Return all nodes of that kind, or none if the file lacks the text `mentioning`."""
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

    def find(self, end: tuple[int, int], text: str) -> ast.expr | None:
        """Return the expression with that text that ends nearest to `end`."""
        # The match is loose, since libcst and `ast` differ on an expression's parentheses.
        wanted = ast.unparse(ast.parse(f"({text}\n)", mode="eval"))
        near = [node for node in self.all(ast.expr) if abs((node.end_lineno or 0) - end[0]) <= 1]

        def distance(node: ast.expr) -> tuple[int, int]:
            return abs((node.end_lineno or 0) - end[0]), abs((node.end_col_offset or 0) - end[1])

        return min((n for n in near if ast.unparse(n) == wanted), key=distance, default=None)

    def _scopes_seen_from(self, node: ast.AST) -> Iterator[ast.AST]:
        """Yield the scopes in which a name at this node is looked up, innermost first."""
        # Defaults and a comprehension's first iterable run in the outer scope.
        path, is_innermost = [node], True
        parent = self.parent(node)
        is_walrus = isinstance(parent, ast.NamedExpr) and parent.target is node
        for above in self.ancestors(node):
            if isinstance(above, Comprehension):
                is_within = not is_walrus and above.generators[0].iter not in path
            elif isinstance(above, ast.Lambda):
                is_within = path[-1] is above.body
            else:
                is_scope = isinstance(above, Function | ast.ClassDef | ast.Module)
                is_within = is_scope and path[-1] in vars(above)["body"]
            if is_within and (is_innermost or not isinstance(above, ast.ClassDef)):
                yield above
            is_innermost &= not is_within
            path.append(above)

    @cached_property
    def _declared(self) -> dict[Variable, ast.Global | ast.Nonlocal]:
        nodes = [node for node in self._nodes if isinstance(node, ast.Global | ast.Nonlocal)]
        return {Variable(self.scope_of(node), name): node for node in nodes for name in node.names}

    @cached_property
    def binders(self) -> dict[str, list[ast.AST]]:
        """Map each name to its targets, parameters, definitions and patterns, but not imports."""
        found: dict[str, list[ast.AST]] = {}
        for node in self._nodes:
            match node:
                case ast.Name(ctx=ast.Load()) | ast.alias():
                    pass
                case ast.Name(id=name) | ast.arg(arg=name) | ast.MatchMapping(rest=str(name)):
                    found.setdefault(name, []).append(node)
                case _ if isinstance(defined := getattr(node, "name", None), str):
                    found.setdefault(defined, []).append(node)
        return found

    @cached_property
    def _locals(self) -> set[Variable]:
        found = {
            Variable(self._home_of(node), name)
            for name, nodes in self.binders.items()
            for node in nodes
        }
        made_global = (key for key, node in self._declared.items() if isinstance(node, ast.Global))
        return found - set(self._declared) | {Variable(self.tree, key.name) for key in made_global}

    def _home_of(self, node: ast.AST) -> ast.AST:
        return (
            self.scope_of(node) if isinstance(node, ast.arg) else next(self._scopes_seen_from(node))
        )

    def variable(self, name: str, at: ast.AST) -> Variable:
        for scope in [self._home_of(at)] if isinstance(at, ast.arg) else self._scopes_seen_from(at):
            if isinstance(self._declared.get(Variable(scope, name)), ast.Global):
                break
            if (scope, name) in self._locals:
                return Variable(None if isinstance(scope, ast.ClassDef) else scope, name)
        return Variable(self.tree, name)

    @cached_property
    def all_imports(self) -> list[tuple[str, str]]:
        """Return each imported name and its dotted path. A relative path keeps its dots."""
        pairs = []
        for plain in self.all(ast.Import):
            for alias in plain.names:
                top = alias.name.partition(".")[0]
                pairs.append((alias.asname or top, alias.name if alias.asname else top))
        for node in self.all(ast.ImportFrom):
            module = "." * node.level + (f"{node.module}." if node.module else "")
            pairs += [(alias.asname or alias.name, module + alias.name) for alias in node.names]
        return pairs

    @cached_property
    def imports(self) -> dict[str, str]:
        """Map each imported name to its dotted path, or to `?.name` if it has several."""
        # A name may have several, as after `except ImportError`.
        found = dict(self.all_imports)
        return found | {name: f"?.{name}" for name, what in self.all_imports if what != found[name]}

    def dotted(self, node: ast.AST) -> str:
        """Return `torch.nn.functional.relu` for `F.relu`, or "" if no import leads to it."""
        if isinstance(node, ast.Attribute):
            return f"{owner}.{node.attr}" if (owner := self.dotted(node.value)) else ""
        if isinstance(node, ast.Name) and self.variable(node.id, node) not in self._locals:
            return self.imports.get(node.id, "")
        return ""

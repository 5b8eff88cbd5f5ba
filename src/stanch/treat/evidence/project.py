"""All of the job's own code: where each variable is used, and what else may be the same object."""

import ast
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from stanch.probe.origin import is_user_file
from stanch.treat.evidence.code import Code, Function, Variable, called_name, parameters

_MAKERS = {"list", "dict", "set", "tuple", "float", "int"}
_LIBRARIES_OF_MAKERS = ("collections.", "queue.", "torch.", "torchmetrics.", "numpy.")


class Use(NamedTuple):
    code: Code
    node: ast.AST


class LostError(Exception):
    """A value goes where it cannot be followed. The message is that file and line."""

    def __init__(self, use: Use) -> None:
        super().__init__(use.code.place(use.node))


def _imported_files(code: Code, roots: set[Path]) -> Iterator[Path]:
    """Yield the files that the code may import, since some imports run only later."""
    names = [alias.name for node in code.all(ast.Import) for alias in node.names]
    names += [name.removesuffix(".*") for _, name in code.all_imports]
    for name in names:
        parts, dots = name.lstrip(".").split("."), len(name) - len(name.lstrip("."))
        for root in Path(code.path).parents[dots - 1 : dots] if dots else roots:
            for count in range(1, len(parts) + 1):
                module = root.joinpath(*parts[:count])
                yield from filter(os.path.isfile, (Path(f"{module}.py"), module / "__init__.py"))


def _root_of(path: Path) -> Path:
    return next((up for up in path.parents if not os.path.isfile(up / "__init__.py")), path.parent)


def _makes_the_list(made: Use, container: ast.AST) -> bool:
    """Return whether a dict literal makes the list, as `{"loss": [x]}` makes `logs["loss"]`."""
    match container, made.code.parent(made.node), made.node:
        case (
            ast.Subscript(value=ast.Name(id=name), slice=ast.Constant(value=key)),
            ast.Assign(targets=[ast.Name(id=target)]),
            ast.Dict(keys=keys, values=values),
        ) if name == target:
            pairs = zip(keys, values, strict=True)
            return any(
                getattr(k, "value", None) == key and isinstance(v, ast.List) for k, v in pairs
            )
    return False


class Project:
    def __init__(self, paths: Iterable[str], replaced: Iterable[tuple[str, bytes]] = ()) -> None:
        """Parse the files that the job has loaded, and the user's files that they import."""
        self._by_path: dict[str, Code] = {}
        self.unread: list[str] = []
        waiting = [Path(path) for path in paths]
        roots, seen = {_root_of(path) for path in waiting}, set()
        while waiting:
            path = os.path.realpath(waiting.pop())
            if path not in seen and is_user_file(path):
                seen.add(path)
                try:
                    self._by_path[path] = code = Code(path, dict(replaced).get(path))
                    waiting += _imported_files(code, roots)
                except (OSError, SyntaxError, ValueError, RecursionError):
                    self.unread += [path] if os.path.isfile(path) else []
        self.files = list(self._by_path.values())
        self._own_names = {p for path in self._by_path for p in Path(path).with_suffix("").parts}
        self._own_names |= {"__main__", "?"}

    def find(self, path: str, end: tuple[int, int], text: str) -> Use | None:
        code = self._by_path.get(os.path.realpath(path))
        node = code.find(end, text) if code else None
        return Use(code, node) if code and node else None

    def definitions(self, name: str) -> list[Use]:
        kinds = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
        return [
            Use(code, node)
            for code in self.files
            for node in code.all(ast.stmt, name)
            if isinstance(node, kinds) and node.name == name
        ]

    def variable_of(self, use: Use) -> Variable:
        match use.node:
            case ast.Name(id=name):
                return use.code.variable(name, use.node)
            case ast.Attribute(attr=name):
                return Variable(None, name)
        raise LostError(use)

    def mentions(self, variable: Variable) -> Iterator[Use]:
        """Yield each place that reads or sets the variable, also in files that import it."""
        name = variable.name
        for code in self.files:
            is_shared = variable.scope is None or isinstance(variable.scope, ast.Module)
            is_in_reach = is_shared or variable.scope in code.all(ast.AST, name)
            for word in code.all(ast.Name, name) if is_in_reach else ():
                imported = code.imports.get(word.id, code.imports.get("*", "") and f".{word.id}")
                is_imported = is_shared and imported.endswith(f".{name}")
                if is_imported or (word.id == name and code.variable(name, word) == variable):
                    yield Use(code, word)
            for node in code.all(ast.Attribute, name) if is_shared else ():
                is_named = node.attr == name and not self.is_of_library(Use(code, node))
                if is_named and (variable.scope is None or code.dotted(node.value)):
                    yield Use(code, node)

    def uses(self, variable: Variable) -> Iterator[Use]:
        for use in self.mentions(variable):
            if isinstance(getattr(use.node, "ctx", None), ast.Load):
                yield use

    def lineage(self, definition: Use) -> list[Use]:
        """Return the definition, and all of the job's classes that may be among its bases."""
        found = [definition]
        for _, node in found:
            for base in node.bases if isinstance(node, ast.ClassDef) else ():
                named = self.definitions(ast.unparse(base).rpartition(".")[2])
                found += [each for each in named if each not in found]
        return found

    def _callees(self, call: ast.Call) -> Iterator[tuple[Code, Function]]:
        for definition in self.definitions(called_name(call)):
            for code, node in self.lineage(definition):
                if isinstance(node, Function):
                    yield code, node
                for method in node.body if isinstance(node, ast.ClassDef) else ():
                    if isinstance(method, ast.FunctionDef) and method.name == "__init__":
                        yield code, method

    def receivers(self, call: ast.Call, argument: ast.AST) -> list[Variable]:
        """Return the parameters of the job's own functions that may get this argument."""
        found = []
        for code, function in self._callees(call):
            names = parameters(function)
            if isinstance(argument, ast.keyword):
                chosen = [name for name in names if name == argument.arg]
            elif any(isinstance(given, ast.Starred) for given in call.args):
                chosen = []
            else:  # A method may be called through its class, or be static.
                at = call.args.index(argument)  # type: ignore[arg-type]
                chosen = names[at : at + 1 + isinstance(code.parent(function), ast.ClassDef)]
            rest = [each.arg for each in (function.args.vararg, function.args.kwarg) if each]
            found += [Variable(function, n) for n in (chosen or names) + rest if n != "self"]
        return found

    def arguments_for(self, variable: Variable, at: Use) -> Iterator[Use]:
        function = variable.scope
        if not isinstance(function, ast.FunctionDef):
            raise LostError(at)
        owner = at.code.parent(function)
        is_init = isinstance(owner, ast.ClassDef) and function.name == "__init__"
        name = getattr(owner, "name", "") if is_init else function.name
        calls = [Use(code, call) for code in self.files for call in code.all(ast.Call, name)]
        given = [
            Use(code, argument.value if isinstance(argument, ast.keyword) else argument)
            for code, call in calls
            if isinstance(call, ast.Call) and called_name(call) == name
            for argument in (*call.args, *call.keywords)
            if variable in self.receivers(call, argument)
        ]
        named, defaults = function.args.posonlyargs + function.args.args, function.args.defaults
        for parameter, default in zip(named[::-1], defaults[::-1], strict=False):
            given += [Use(at.code, default)] if parameter.arg == variable.name and calls else []
        if not given:
            raise LostError(at)
        yield from given

    def origins(self, variable: Variable, at: Use) -> Iterator[Use]:
        if isinstance(variable.scope, Function) and variable.name in parameters(variable.scope):
            yield from self.arguments_for(variable, at)
        for code, node in self.mentions(variable):
            if isinstance(getattr(node, "ctx", None), ast.Store):
                yield from (Use(code, origin) for origin in _assigned(code, node))

    def owners(self, container: Use) -> set[Variable]:
        """Return the variables that referred to the container on its way to this place."""
        found: set[Variable] = set()
        waiting = [container]
        while waiting:
            code, node = use = waiting.pop()
            match node:
                case ast.Name() | ast.Attribute() if not self.is_of_library(use):
                    if (variable := self.defined(use)) not in found:
                        found.add(variable)
                        waiting += self.origins(variable, use)
                case ast.Dict() if _makes_the_list(use, container.node):
                    pass
                case ast.Subscript(value=inner) | ast.Starred(value=inner):
                    waiting.append(Use(code, inner))
                case ast.IfExp(body=one, orelse=other):
                    waiting += [Use(code, one), Use(code, other)]
                case (
                    ast.BoolOp(values=parts)
                    | ast.Dict(values=parts)
                    | ast.List(elts=parts)
                    | ast.Tuple(elts=parts)
                ):
                    waiting += [Use(code, part) for part in parts]
                case ast.Call(func=ast.Attribute(value=inner, attr="get" | "setdefault" | "to")):
                    waiting.append(Use(code, inner))
                case ast.Call(func=func):
                    is_new = called_name(node) in _MAKERS | {"field"}
                    if not is_new and not code.dotted(func).startswith(_LIBRARIES_OF_MAKERS):
                        raise LostError(use)
                case ast.Name() | ast.Attribute():
                    raise LostError(use)
        return found

    def defined(self, use: Use) -> Variable:
        """Return the variable for a use, in the file that defines it if it is imported."""
        module, _, name = use.code.dotted(use.node).rpartition(".")
        stem = module.rpartition(".")[2]
        for code in self.files if module else ():
            is_module = stem in (Path(code.path).stem, Path(code.path).parent.name)
            if is_module and any(word.id == name for word in code.all(ast.Name, name)):
                return Variable(code.tree, name)
        return self.variable_of(use)

    def is_of_library(self, use: Use) -> bool:
        dotted = use.code.dotted(use.node)
        return bool(dotted) and dotted[0] != "." and dotted.partition(".")[0] not in self._own_names


def _assigned(code: Code, target: ast.AST) -> list[ast.AST]:
    """Return the value that a target is set to, and any other targets that get the same."""
    statement = code.parent(target)
    if isinstance(statement, ast.Tuple | ast.List):
        index, wholes = statement.elts.index(target), _assigned(code, statement)  # type: ignore[arg-type]
        return [
            whole.elts[index]
            if isinstance(whole, ast.Tuple) and len(whole.elts) == len(statement.elts)
            else whole
            for whole in wholes
        ]
    match statement:
        case ast.Assign(targets=targets, value=value):
            return [value, *(other for other in targets if other is not target)]
        case ast.AnnAssign(value=given) | ast.NamedExpr(value=given):
            return [given] if given else []
        case ast.For(iter=items) | ast.comprehension(iter=items):
            return [items]
        case ast.AugAssign():
            return []
    raise LostError(Use(code, target))

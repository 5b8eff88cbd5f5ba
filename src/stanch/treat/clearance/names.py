"""Every mention of a variable, every value that it may get, and every caller of a function."""

import ast
import builtins
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from stanch.treat.evidence.code import Function, Variable
from stanch.treat.evidence.project import Project, Use

# Python's ways to get at a variable without naming it: from anywhere, by module, or from within.
_REACHES_ANY = {
    *("_getframe", "currentframe", "f_locals", "f_globals", "getargvalues", "getclosurevars"),
    *("__globals__", "__closure__", "__defaults__", "__kwdefaults__", "__builtins__", "builtins"),
    *("get_objects", "get_referrers", "get_referents", "getrefcount", "dump_session"),
    *("__subclasses__", "signature", "getfullargspec"),
}
_REACHES_MODULES = {"sys.modules", "importlib", "__import__", "runpy", "getmodule"}
_REACHES_ITS_SCOPE = {"locals", "globals", "vars", "eval", "exec"}
_NAMING_FIELDS = ("id", "attr", "name", "asname", "module")
_PLAIN_DECORATOR = re.compile(r"torch\.(no_grad|inference_mode)\(\)")


class Doubt(Exception):
    """The message says where the code stops being understood."""

    def __init__(self, use: Use, problem: str) -> None:
        text = ast.unparse(use.node).partition("\n")[0]
        text = text if len(text) <= 60 else f"{text[:57]}..."
        super().__init__(f"`{text}` at {use.code.place(use.node)} {problem}.")


def is_method(use: Use) -> bool:
    return isinstance(use.code.parent(use.node), ast.ClassDef)


def _positional(function: Function) -> list[ast.arg]:
    return [*function.args.posonlyargs, *function.args.args]


def _always_leaves(block: list[ast.stmt]) -> bool:
    match block[-1:]:
        case [ast.If(body=one, orelse=other)]:
            return _always_leaves(one) and _always_leaves(other)
        case [ast.With(body=body)]:
            return _always_leaves(body)
    return any(isinstance(last, ast.Return | ast.Raise) for last in block[-1:])


def defaults_of(function: Function) -> dict[ast.arg, ast.expr]:
    own = function.args
    pairs = [*zip(_positional(function)[::-1], own.defaults[::-1], strict=False)]
    pairs += [
        (name, given) for name, given in zip(own.kwonlyargs, own.kw_defaults, strict=True) if given
    ]
    return dict(pairs)


def pairs_of(call: Use, callee: Use) -> dict[ast.expr, ast.arg]:
    """Each argument's parameter."""
    given, function = call.node, callee.node
    assert isinstance(given, ast.Call) and isinstance(function, ast.FunctionDef)
    ordered = _positional(function)[is_method(callee) :]
    by_name = {each.arg: each for each in (*function.args.args, *function.args.kwonlyargs)}
    is_spread = any(isinstance(each, ast.Starred) for each in given.args)
    if is_spread or any(each.arg is None for each in given.keywords):
        raise Doubt(call, "passes arguments that cannot be told apart")
    named = {each.value: by_name[each.arg] for each in given.keywords if each.arg in by_name}
    return dict(zip(given.args, ordered, strict=False)) | named


class Names:
    """An attribute goes by its name alone, which holds only while its objects stay in sight.

    So each class that an answer rests on is put in `classes`, for the asker to check.
    """

    def __init__(self, project: Project) -> None:
        self.project = project
        self.classes: list[Use] = []
        self._mentions: dict[Variable, list[Use]] = {}
        self._births: dict[Use, list[Use] | None] = {}

    @cached_property
    def _words(self) -> dict[str, list[Use]]:
        """Where each name, attribute, import and definition is, also by its dotted name."""
        found: dict[str, list[Use]] = {}
        for code in self.project.files:
            for node in code.all(ast.AST):
                own = (getattr(node, field, None) for field in _NAMING_FIELDS)
                words = {part for word in own if isinstance(word, str) for part in word.split(".")}
                if words & {"modules", "checkpoint"}:
                    words.add(code.dotted(node))
                for word in words:
                    found.setdefault(word, []).append(Use(code, node))
        return found

    def has(self, word: str) -> bool:
        return word in self._words

    def forbid(self, words: set[str], problem: str) -> None:
        for word in sorted(words & self._words.keys()):
            raise Doubt(self._words[word][0], problem)

    def is_member(self, name: str) -> bool:
        """Whether the job's code gives any object a method or an attribute of that name."""
        return bool(self._binders(Variable(None, name))) or any(
            isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
            for _, node in self._words.get(name, [])
        )

    def library_name(self, use: Use) -> str:
        """`numpy.mean` or `builtins.sum`. Empty for all that the job's code may have defined."""
        code, node = use
        if self.project.is_of_library(use):
            dotted = code.dotted(node)
            same = self._words.get(dotted.rpartition(".")[2], [])
            stores = (
                each for each in same if isinstance(getattr(each.node, "ctx", None), ast.Store)
            )
            return "" if any(c.dotted(n) == dotted for c, n in stores) else dotted
        if isinstance(node, ast.Name) and hasattr(builtins, node.id):
            is_shadowed = {node.id, "*"} & code.imports.keys() or self._binders(
                code.variable(node.id, node)
            )
            return "" if is_shadowed else f"builtins.{node.id}"
        return ""

    def variable(self, use: Use) -> Variable:
        code, node = use
        if self.project.is_of_library(use):
            raise Doubt(use, "is a library's")
        if dotted := code.dotted(node):
            return self._imported(use, dotted.rpartition(".")[2])
        if isinstance(node, ast.Attribute):
            self._rely_on_class_of(Use(code, node.value))
            return Variable(None, node.attr)
        variable = code.variable(
            vars(node).get("id") or vars(node).get("arg") or vars(node)["name"], node
        )
        if variable.scope is None and isinstance(owner := code.scope_of(node), ast.ClassDef):
            self._rely_on(Use(code, owner))
        return variable

    def _imported(self, use: Use, name: str) -> Variable:
        module = use.code.dotted(use.node).rpartition(".")[0].rpartition(".")[2]
        homes = [code for code in self.project.files if self._binders(Variable(code.tree, name))]
        paths = [Path(home.path) for home in homes]
        if len(homes) != 1 or module not in (paths[0].stem, paths[0].parent.name):
            raise Doubt(use, "cannot be traced to one file")
        return Variable(homes[0].tree, name)

    @cached_property
    def _modules(self) -> set[str]:
        paths = [Path(code.path) for code in self.project.files]
        return {"__main__", *(name for path in paths for name in (path.stem, path.parent.name))}

    def _rely_on(self, kind: Use) -> None:
        self.classes += [] if kind in self.classes else [kind]

    def _rely_on_class_of(self, instance: Use) -> None:
        for code, birth in self.births(instance):
            kinds = self.births(Use(code, birth.func)) if isinstance(birth, ast.Call) else []
            if isinstance(birth, ast.arg) and self._is_self(Use(code, birth)):
                kinds = [Use(code, code.parent(code.scope_of(birth)))]
            if not kinds or not all(isinstance(kind.node, ast.ClassDef) for kind in kinds):
                raise Doubt(instance, "may not be an object of one of your own classes")
            for kind in kinds:
                self._rely_on(kind)

    @staticmethod
    def _is_self(parameter: Use) -> bool:
        code, node = parameter
        function = code.scope_of(node)
        assert isinstance(function, Function)
        return is_method(Use(code, function)) and _positional(function)[:1] == [node]

    def _binders(self, variable: Variable) -> list[Use]:
        return [
            Use(code, node)
            for code in self.project.files
            if variable.name.encode() in code.text or not variable.name.isascii()
            for node in code.binders.get(variable.name, [])
            if code.variable(variable.name, node) == variable
        ]

    def mentions(self, variable: Variable) -> list[Use]:
        """All that read it or bind it."""
        if variable not in self._mentions:
            self._check_is_named(variable)
            found = [*self.project.mentions(variable), *self._binders(variable)]
            self._mentions[variable] = list(dict.fromkeys(found))
        return self._mentions[variable]

    def _check_is_named(self, variable: Variable) -> None:
        problem, scope = f"may get at `{variable.name}` without naming it", variable.scope
        self.forbid(_REACHES_ANY, problem)
        for word in sorted(_REACHES_ITS_SCOPE):
            for code, node in self._words.get(word, []):
                is_imported = (
                    isinstance(scope, ast.Module) and {variable.name, "*"} & code.imports.keys()
                )
                is_near = isinstance(node, ast.Name) and (
                    is_imported or scope in [*code.ancestors(node)]
                )
                if is_near and not (word == "vars" and getattr(code.parent(node), "args", None)):
                    raise Doubt(Use(code, node), problem)
        for code, node in self._words.get(variable.name, []):
            is_renamed = (
                isinstance(node, ast.alias) and node.asname and isinstance(scope, ast.Module)
            )
            # A class's body reads a global until it has bound that name itself.
            is_in_class = (
                scope and isinstance(node, ast.Name) and not code.variable(node.id, node).scope
            )
            if is_renamed or is_in_class or variable.name.startswith("__"):
                raise Doubt(Use(code, node), problem)
        if isinstance(scope, ast.Module):
            self.forbid(_REACHES_MODULES, problem)
            for use in self._modules_as_values:
                raise Doubt(use, problem)

    @cached_property
    def _modules_as_values(self) -> list[Use]:
        found = []
        for code in self.project.files:
            for node in (*code.all(ast.Name), *code.all(ast.Attribute)):
                is_named = isinstance(node, ast.Attribute) or vars(node)["id"] in code.imports
                dotted = code.dotted(node) if is_named else ""
                if dotted and dotted.rpartition(".")[2] in self._modules:
                    above = code.parent(node)
                    is_opened = getattr(above, "attr", "__")[:2] != "__"
                    is_called = getattr(above, "func", None) is node
                    if not (is_opened or is_called or self.project.is_of_library(Use(code, node))):
                        found.append(Use(code, node))
        return found

    def callers(self, function: Use) -> list[Use]:
        """Of a function or a class that is only ever called, and by the job's own code."""
        code, node = function
        if getattr(node, "name", "") == "__init__" and is_method(function):
            return self.callers(Use(code, code.parent(node)))
        if not isinstance(node, ast.ClassDef):
            self._check_is_plain(function)
        calls = []
        for at, mention in self.mentions(self.variable(function)):
            is_annotation = getattr(at.parent(mention), "annotation", None) is mention
            if isinstance(getattr(mention, "ctx", None), ast.Load) and not is_annotation:
                if getattr(at.parent(mention), "func", None) is not mention:
                    raise Doubt(Use(at, at.parent(mention)), "lets other code call it")
                calls.append(Use(at, at.parent(mention)))
        if not calls:
            raise Doubt(function, "is called by code that is not yours")
        return calls

    def _check_is_plain(self, function: Use) -> None:
        node = function.node
        if not isinstance(node, ast.FunctionDef) or any(
            isinstance(part, ast.Yield | ast.YieldFrom) for part in ast.walk(node)
        ):
            raise Doubt(function, "is no plain function")
        self.check_decorators(function)

    @staticmethod
    def check_decorators(definition: Use) -> None:
        for wrapper in getattr(definition.node, "decorator_list", []):
            if not _PLAIN_DECORATOR.fullmatch(ast.unparse(wrapper)):
                raise Doubt(Use(definition.code, wrapper), "is a decorator, which may do anything")

    def callees(self, call: Use) -> list[Use]:
        """The job's own functions and constructors. Empty if it may be anything else."""
        code, node = call
        assert isinstance(node, ast.Call)
        method = None if code.dotted(node.func) else getattr(node.func, "attr", None)
        is_foreign = self.library_name(Use(code, node.func)) or (
            method and not self.is_member(method)
        )
        try:
            found = [] if is_foreign else self.births(Use(code, node.func))
        except Doubt:
            return []
        return found if all(isinstance(n, ast.FunctionDef | ast.ClassDef) for _, n in found) else []

    def parameters_for(self, call: Use, argument: ast.expr) -> Iterator[Variable]:
        for code, node in self.callees(call):
            if isinstance(node, ast.ClassDef):
                self._rely_on(Use(code, node))
                node = next((m for m in node.body if getattr(m, "name", "") == "__init__"), node)
            self._check_is_plain(Use(code, node))
            if not (parameter := pairs_of(call, Use(code, node)).get(argument)):
                raise Doubt(call, "passes arguments that cannot be told apart")
            yield Variable(node, parameter.arg)

    def births(self, use: Use) -> list[Use]:
        """Where its value may come from: an expression that is no name, or a statement."""
        if use not in self._births:
            self._births[use] = None
            found, waiting = [], [use]
            try:
                for each in waiting:
                    earlier = self._sources(each)
                    found += [each] if earlier is None else []
                    waiting += [source for source in earlier or () if source not in waiting]
            finally:
                del self._births[use]
            self._births[use] = found
        if (births := self._births[use]) is None:
            raise Doubt(use, "is made from itself")
        return births

    def _sources(self, use: Use) -> list[Use] | None:
        code, node = use
        match node:
            case ast.Name() | ast.Attribute() if not self.library_name(use):
                mentions = self.mentions(self.variable(use))
                bound = [
                    m
                    for m in mentions
                    if not isinstance(getattr(m.node, "ctx", None), ast.Load | ast.Del)
                ]
                if not bound or (
                    getattr(node, "id", None) in code.imports and not code.dotted(node)
                ):
                    raise Doubt(use, "is set by code that is not yours")
                return [value for binder in bound for value in self._bound_to(binder)]
            case ast.IfExp(body=one, orelse=other):
                return [Use(code, one), Use(code, other)]
            case ast.BoolOp(values=values):
                return [Use(code, value) for value in values]
            case ast.Call() if callees := self.callees(use):
                if not any(isinstance(callee.node, ast.ClassDef) for callee in callees):
                    return [value for callee in callees for value in self._returned_by(callee)]
        return None

    def _returned_by(self, function: Use) -> Iterator[Use]:
        code, node = function
        self._check_is_plain(function)
        for part in ast.walk(node):
            if isinstance(part, ast.Return) and code.scope_of(part) is node:
                yield Use(code, part.value or part)
        if not _always_leaves(vars(node)["body"]):
            raise Doubt(function, "may return nothing")

    def _bound_to(self, binder: Use) -> list[Use]:
        code, node = binder
        if isinstance(node, ast.arg):
            return [binder] if self._is_self(binder) else self._arguments_for(binder)
        match above := code.parent(node):
            case _ if not isinstance(node, ast.expr):
                return [binder]
            case ast.Assign(value=value) | ast.NamedExpr(value=value):
                return [Use(code, value)]
            case ast.AnnAssign(value=given):
                return [Use(code, given)] if given else []
            case ast.Tuple(elts=targets) if isinstance(code.parent(above), ast.Assign):
                wholes = self.births(Use(code, vars(code.parent(above))["value"]))
                parts = [(at, n.elts) for at, n in wholes if isinstance(n, ast.Tuple)]
                is_spread = any(
                    isinstance(e, ast.Starred) for _, own in parts for e in (*own, *targets)
                )
                if not is_spread and [len(own) for _, own in parts] == [len(targets)] * len(wholes):
                    return [Use(at, own[targets.index(node)]) for at, own in parts]
            case ast.For() | ast.comprehension() | ast.AugAssign():
                return [Use(code, above)]
            case ast.Tuple(elts=[first, _]) if (
                isinstance(code.parent(above), ast.For) and node is first
            ):
                return [Use(code, code.parent(above))]
        raise Doubt(binder, "gets a value that stanch cannot trace to where it is made")

    def _arguments_for(self, parameter: Use) -> list[Use]:
        code, node = parameter
        function = code.scope_of(node)
        assert isinstance(function, Function) and isinstance(node, ast.arg)
        if node in (function.args.vararg, function.args.kwarg):
            return [parameter]
        found = []
        for call in self.callers(Use(code, function)):
            given = [a for a, p in pairs_of(call, Use(code, function)).items() if p is node]
            default = defaults_of(function).get(node, node)
            found.append(Use(call.code, given[0]) if given else Use(code, default))
        return found

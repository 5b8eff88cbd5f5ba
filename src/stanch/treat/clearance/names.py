"""Finds every value that a name may get, and every caller of a function."""

import ast
import re
from collections.abc import Iterator
from pathlib import Path

from stanch.treat.clearance.mentions import Doubt, Mentions, is_read
from stanch.treat.evidence.code import Function, Variable
from stanch.treat.evidence.project import Project, Use

_PLAIN_DECORATOR = re.compile(r"torch\.(no_grad|inference_mode)\(\)")


def _is_method(use: Use) -> bool:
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


def _pairs_of(call: Use, callee: Use) -> dict[ast.expr, ast.arg]:
    """Map each argument of a call to the parameter that gets it."""
    given, function = call.node, callee.node
    assert isinstance(given, ast.Call) and isinstance(function, ast.FunctionDef)
    ordered = _positional(function)[_is_method(callee) :]
    by_name = {each.arg: each for each in (*function.args.args, *function.args.kwonlyargs)}
    is_spread = any(isinstance(each, ast.Starred) for each in given.args)
    if is_spread or any(each.arg is None for each in given.keywords):
        raise Doubt(call, "passes arguments that cannot be told apart")
    named = {each.value: by_name[each.arg] for each in given.keywords if each.arg in by_name}
    return dict(zip(given.args, ordered, strict=False)) | named


class Names(Mentions):
    """Traces names to their values. An attribute is matched by its name alone.

    That is sound only if all instances can be followed, so the caller must check `classes`.
    """

    def __init__(self, project: Project) -> None:
        super().__init__(project)
        self.classes: list[Use] = []
        self._births: dict[Use, list[Use] | None] = {}

    def variable(self, use: Use) -> Variable:
        code, node = use
        if self.project.is_of_library(use):
            raise Doubt(use, "is a library's")
        if dotted := code.dotted(node):
            return self._imported(use, dotted.rpartition(".")[2])
        if isinstance(node, ast.Attribute):
            self._rely_on_owner_of(use, Use(code, node.value))
            return Variable(None, node.attr)
        variable = code.variable(vars(node).get("id") or vars(node)["name"], node)
        if variable.scope is None and isinstance(owner := code.scope_of(node), ast.ClassDef):
            self._rely_on(Use(code, owner))
        return variable

    def _imported(self, use: Use, name: str) -> Variable:
        module = use.code.dotted(use.node).rpartition(".")[0].rpartition(".")[2]
        homes = [code for code in self.project.files if self.binders(Variable(code.tree, name))]
        paths = [Path(home.path) for home in homes]
        if len(homes) != 1 or module not in (paths[0].stem, paths[0].parent.name):
            raise Doubt(use, "cannot be traced to one file")
        return Variable(homes[0].tree, name)

    def _rely_on(self, kind: Use) -> None:
        self.classes += [] if kind in self.classes else [kind]

    def _rely_on_owner_of(self, attribute: Use, instance: Use) -> None:
        for code, birth in self.births(instance):
            kinds = self.callees(Use(code, birth)) if isinstance(birth, ast.Call) else []
            if isinstance(birth, ast.arg) and self._is_self(Use(code, birth)):
                kinds = [Use(code, code.parent(code.scope_of(birth)))]
            if not kinds or not all(isinstance(kind.node, ast.ClassDef) for kind in kinds):
                raise Doubt(attribute, "is an attribute of an object that stanch cannot follow")
            for kind in kinds:
                self._rely_on(kind)

    @staticmethod
    def _is_self(parameter: Use) -> bool:
        code, node = parameter
        function = code.scope_of(node)
        assert isinstance(function, Function)
        return _is_method(Use(code, function)) and _positional(function)[:1] == [node]

    def callers(self, function: Use) -> list[Use]:
        """Return the calls of a function or class. Raise Doubt if other code may call it."""
        code, node = function
        if getattr(node, "name", "") == "__init__" and _is_method(function):
            return self.callers(Use(code, code.parent(node)))
        if not isinstance(node, ast.ClassDef):
            self._check_is_plain(function)
        calls = []
        for at, mention in self.mentions(self.variable(function)):
            is_annotation = getattr(at.parent(mention), "annotation", None) is mention
            if is_read(mention) and not is_annotation:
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
        """Return the job's functions or classes that are called, or [] if it may be another."""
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
            if not (parameter := _pairs_of(call, Use(code, node)).get(argument)):
                raise Doubt(call, "passes arguments that cannot be told apart")
            yield Variable(node, parameter.arg)

    def births(self, use: Use) -> list[Use]:
        """Return the expressions or statements that may make the value, looking through names."""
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
                bound = [each for each in mentions if not is_read(each.node)]
                is_also_imported = getattr(node, "id", "") in code.imports and not code.dotted(node)
                if not bound or is_also_imported:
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
            case ast.Delete():
                return []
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
            given = [a for a, p in _pairs_of(call, Use(code, function)).items() if p is node]
            default = defaults_of(function).get(node, node)
            found.append(Use(call.code, given[0]) if given else Use(code, default))
        return found

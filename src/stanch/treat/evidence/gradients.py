"""Follows a tensor through the job's code, to see whether a gradient may be taken through it."""

import ast

from stanch.treat.evidence.code import Function, Variable, called_name
from stanch.treat.evidence.project import LostError, Project, Use

_OF_THE_GRAPH = {"backward", "grad", "grad_fn", "requires_grad", "requires_grad_", "is_leaf"}
_OF_THE_GRAPH |= {"register_hook", "retain_grad"}
_WITHOUT_GRAPH = {"item", "tolist", "detach", "data", "shape", "size", "dim", "dtype", "device"}
_STORING = {"append", "appendleft", "extend", "add", "insert", "put", "update", "setdefault"}
_BUILTINS_THAT_END_IT = {"print", "len", "float", "int", "bool", "str", "repr", "isinstance"}
_BUILTINS_THAT_PASS_IT = {"sum", "min", "max", "abs", "list", "tuple", "dict", "sorted", "zip"}
_BUILTINS_THAT_PASS_IT |= {"enumerate", "reversed", "iter", "next"}
_LOGGING = {"debug", "info", "warning", "error", "format", "write", "log", "log_dict", "record"}
_LOGGING |= {"add_scalar", "add_scalars", "add_histogram", "set_postfix", "log_metric"}
_LIBRARIES_THAT_END_IT = ("math.", "matplotlib.", "torch.save")
_LIBRARIES_THAT_PASS_IT = ("torch.", "numpy.", "statistics.", "random.", "collections.")
_DIFFERENTIATING = ("autograd", "optim", "grad", "distributed", "utils")  # as in torch.autograd
_PLAIN_BASES = ("object", "torch.nn.Module", "abc.ABC", "typing.NamedTuple")
_PLAIN_DECORATORS = {"staticmethod", "classmethod", "property"}
_CARRIERS = (
    *(ast.BinOp, ast.BoolOp, ast.UnaryOp, ast.Starred, ast.Lambda, ast.Await),
    *(ast.Tuple, ast.List, ast.Set, ast.Dict),
    *(ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp),
)
_ENDS = (ast.Expr, ast.Compare, ast.FormattedValue, ast.If, ast.While, ast.Assert, ast.Slice)


class _Flow:
    """A variable is reached if it may hold the tensor, or anything made from it."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._reached: set[Variable] = set()
        self._waiting: list[Use] = []

    def follow(self, value: Use) -> None:
        self._waiting.append(value)
        while self._waiting:
            self._step(self._waiting.pop())

    def _reach(self, *variables: Variable) -> None:
        for variable in set(variables) - self._reached:
            self._reached.add(variable)
            self._waiting += self._project.uses(variable)

    def _step(self, use: Use) -> None:
        code, node = use
        above = code.parent(node)
        result = Use(code, above)
        match above:
            case ast.Attribute(attr=name) if name in _OF_THE_GRAPH:
                raise LostError(result)
            case ast.Attribute(attr=name):
                self._waiting += [] if name in _WITHOUT_GRAPH else [result]
            case ast.Subscript(value=inner) | ast.Call(func=inner) if inner is node:
                is_read = isinstance(getattr(above, "ctx", ast.Load()), ast.Load)
                self._waiting += [result] if is_read else []
            case ast.IfExp(test=test):
                self._waiting += [] if test is node else [result]
            case ast.Call():
                self._pass_to(result, above, node)
            case ast.keyword() if isinstance(call := code.parent(above), ast.Call):
                self._pass_to(Use(code, call), call, above)
            case ast.Assign(targets=targets):
                for target in targets:
                    self._assign(Use(code, target))
            case ast.AugAssign(target=target):  # in place, and so under its other names too
                self._reach(*self._project.owners(Use(code, target)))
                self._assign(Use(code, target))
            case ast.AnnAssign(target=target) | ast.For(target=target):
                self._assign(Use(code, target))
            case ast.comprehension(target=target) | ast.NamedExpr(target=target):
                self._assign(Use(code, target))
                self._waiting += [result] if isinstance(above, ast.NamedExpr) else []
            case ast.Return() | ast.Yield() | ast.YieldFrom():
                self._give_back(result)
            case _ if isinstance(above, _CARRIERS):
                self._waiting.append(result)
            case _ if not isinstance(above, (*_ENDS, ast.Subscript)):
                raise LostError(result)

    def _assign(self, target: Use) -> None:
        code, node = target
        match node:
            case ast.Tuple(elts=parts) | ast.List(elts=parts):
                for part in parts:
                    self._assign(Use(code, part))
            case ast.Starred(value=inner):
                self._assign(Use(code, inner))
            case ast.Subscript(value=container):
                self._store_in(Use(code, container))
            case _:
                self._check_is_own(target)
                self._reach(self._project.variable_of(target))

    def _store_in(self, container: Use) -> None:
        self._check_is_own(container)
        self._reach(*self._project.owners(container))

    def _check_is_own(self, target: Use) -> None:
        """An attribute that none of the job's classes sets is one that a library reads."""
        if isinstance(target.node, ast.Attribute) and not target.code.dotted(target.node):
            for _, node in self._project.mentions(Variable(None, target.node.attr)):
                owner = getattr(getattr(node, "value", None), "id", "self")
                if owner == "self" and isinstance(getattr(node, "ctx", None), ast.Store):
                    return
            raise LostError(target)

    def _pass_to(self, use: Use, call: ast.Call, argument: ast.AST) -> None:
        code, name, dotted = use.code, called_name(call), use.code.dotted(call.func)
        is_method = isinstance(call.func, ast.Attribute) and not dotted
        if self._project.is_of_library(Use(code, call.func)):
            self._pass_to_library(use, call, dotted)
            return
        definitions = self._project.definitions(name)
        self._reach(*self._project.receivers(call, argument))
        for _, node in (each for one in definitions for each in self._project.lineage(one)):
            if isinstance(node, ast.ClassDef):  # it may be a record
                fields = [part.target for part in node.body if isinstance(part, ast.AnnAssign)]
                self._reach(*(Variable(None, ast.unparse(field)) for field in fields))
                self._waiting.append(use)
        if any(not self._is_plain(definition) for definition in definitions):
            raise LostError(use)
        if isinstance(call.func, ast.Attribute) and name in _STORING:
            receiver = Use(code, call.func.value)
            if not (definitions and self._is_made_by(receiver, own_class=True)):
                self._store_in(receiver)
            self._waiting.append(use)
        elif is_method and definitions:
            if not self._is_made_by(Use(code, call.func.value), own_class=True):  # type: ignore[attr-defined]
                self._require(name in _LOGGING, use)  # a library's method may have that name too
        elif not definitions and not (is_method and name in _LOGGING):
            is_builtin = isinstance(call.func, ast.Name)
            if not (is_builtin and name in _BUILTINS_THAT_END_IT):
                is_layer = self._is_made_by(Use(code, call.func), own_class=False)
                self._require(is_layer or (is_builtin and name in _BUILTINS_THAT_PASS_IT), use)
                self._waiting.append(use)

    def _pass_to_library(self, use: Use, call: ast.Call, dotted: str) -> None:
        is_numeric = dotted.startswith(_LIBRARIES_THAT_PASS_IT)
        if dotted.startswith(_LIBRARIES_THAT_END_IT):
            return
        if not is_numeric and called_name(call) in _LOGGING:
            return
        self._require(is_numeric and not any(word in dotted for word in _DIFFERENTIATING), use)
        self._require(all(keyword.arg != "out" for keyword in call.keywords), use)
        self._waiting.append(use)

    @staticmethod
    def _require(is_known: bool, use: Use) -> None:
        if not is_known:
            raise LostError(use)

    def _is_made_by(self, use: Use, own_class: bool) -> bool:
        """Whether it is always of one of the job's classes, or else always a PyTorch layer."""
        if isinstance(use.node, ast.Name) and use.node.id == "self":
            return own_class
        if not isinstance(use.node, ast.Name | ast.Attribute):
            return False
        makers = list(self._project.origins(self._project.variable_of(use), use))
        return bool(makers) and all(
            isinstance(call, ast.Call)
            and bool(
                self._project.definitions(called_name(call))
                if own_class
                else code.dotted(call.func).startswith("torch.nn.")
            )
            for code, call in makers
        )

    def _is_plain(self, definition: Use) -> bool:
        """Whether it does only what its own code says."""
        return all(map(self._is_plain_itself, self._project.lineage(definition)))

    def _is_plain_itself(self, definition: Use) -> bool:
        code, node = definition
        wrappers = {ast.unparse(wrapper) for wrapper in getattr(node, "decorator_list", [])}
        wrappers = {w for w in wrappers if "dataclass" not in w and "no_grad" not in w}
        return wrappers <= _PLAIN_DECORATORS and all(
            (code.dotted(base) or ast.unparse(base)) in _PLAIN_BASES
            or (
                not self._project.is_of_library(Use(code, base))
                and self._project.definitions(ast.unparse(base).rpartition(".")[2])
            )
            for base in (node.bases if isinstance(node, ast.ClassDef) else ())
        )

    def _give_back(self, use: Use) -> None:
        """A framework may be the caller, as Lightning is of `training_step`."""
        code, function = use.code, use.code.scope_of(use.node)
        assert isinstance(function, Function)
        name, owner = getattr(function, "name", "__"), code.parent(function)
        self._require(self._is_plain(Use(code, function)), use)
        self._require(not name.startswith("__") and name != "forward", use)
        self._require(not isinstance(owner, ast.ClassDef) or self._is_plain(Use(code, owner)), use)
        self._reach(code.variable(name, function))


def where_gradient_may_flow(project: Project, value: Use) -> str | None:
    """The place where one is taken, or from where the value cannot be followed."""
    try:
        _Flow(project).follow(value)
    except LostError as lost:
        return str(lost)
    return None

"""Whether it matters how often a compiled function is traced.

Its Python runs only while it is traced. So a function that was traced on every call may lean on
Python without its author knowing: it draws from NumPy, appends to a log, or reads a setting that
changes.
"""

import ast
import builtins
from collections.abc import Collection, Iterator

from stanch.treat.evidence.code import Function, Variable, called_name, parameters
from stanch.treat.evidence.project import LostError, Project, Use

_TRACED_LIBRARIES = ("tensorflow.", "keras.", "jax.", "optax.", "math.", "functools.partial")
_DRAWS_BY_TRACE = ("random", "dropout")  # in TensorFlow, each trace has a stream of its own
_PURE_BUILTINS = {"zip", "enumerate", "range", "len", "list", "tuple", "dict", "sum", "super"}
_TRACED_METHODS = {"gradient", "watch", "apply", "apply_gradients", "minimize", "update_state"}
_TRACED_METHODS |= {"assign", "assign_add", "assign_sub", "items", "keys", "values"}
_TRACED_METHODS |= {"sum", "mean", "max", "min", "argmax", "dot", "reshape", "astype", "squeeze"}
_CHANGING = {"append", "extend", "update", "pop", "clear", "insert", "add", "remove"}
_BRANCHES = (ast.If, ast.IfExp, ast.While, ast.Assert)


def _name_of(node: ast.AST) -> str:
    return node.attr if isinstance(node, ast.Attribute) else getattr(node, "id", "")


def _body(function: Use) -> Iterator[Use]:
    for statement in getattr(function.node, "body", []):
        yield from (Use(function.code, node) for node in ast.walk(statement))


def _traced_with(project: Project, function: Use) -> list[Use]:
    """It, the job's functions that it names, and those by which a layer is called."""
    found = [function, *project.definitions("call"), *project.definitions("__call__")]
    for each in found:
        uses = [use for use in _body(each) if not project.is_of_library(use)]
        for name in sorted({_name_of(use.node) for use in uses} - {""}):
            found += [other for other in project.definitions(name) if other not in found]
    return found


def _is_traced_call(project: Project, use: Use, call: ast.Call) -> bool:
    name, callee = called_name(call), Use(use.code, call.func)
    if project.is_of_library(callee):
        dotted = use.code.dotted(call.func)
        draws = not dotted.startswith("jax.") and any(word in dotted for word in _DRAWS_BY_TRACE)
        return dotted.startswith(_TRACED_LIBRARIES) and not draws
    if not name or name in _TRACED_METHODS or project.definitions(name):
        return True
    if isinstance(call.func, ast.Name):
        return name in _PURE_BUILTINS or not hasattr(builtins, name)
    return bool(_stores(project, Variable(None, name)))  # a layer, as in `self.critic(x)`


def _stores(project: Project, variable: Variable) -> list[Use]:
    mentions = project.mentions(variable)
    return [use for use in mentions if isinstance(getattr(use.node, "ctx", None), ast.Store)]


def may_change(project: Project, variable: Variable) -> bool:
    """Unless it is set once, outside any loop, or only by constructors."""
    stores = _stores(project, variable)
    for code, node in stores:
        scope = code.scope_of(node)
        is_once = scope is variable.scope and len(stores) == 1
        is_initial = isinstance(scope, ast.ClassDef) or getattr(scope, "name", "") == "__init__"
        repeats = any(isinstance(above, ast.For | ast.While) for above in code.ancestors(node))
        if not is_initial and (repeats or not is_once):
            return True
    for code, node in project.uses(variable):
        above = code.parent(node)
        is_set = isinstance(above, ast.Subscript) and not isinstance(above.ctx, ast.Load)
        is_built = getattr(code.scope_of(node), "name", "") == "__init__"
        if (is_set or _name_of(above) in _CHANGING) and not is_built:
            return True
    return False


def _leans_on_python(project: Project, use: Use, function: Use) -> bool:
    match use.node:
        case ast.Global() | ast.Nonlocal():
            return True
        case ast.Attribute(ctx=ast.Store()) | ast.Subscript(ctx=ast.Store()):
            return True
        case ast.Call() as call:
            return not _is_traced_call(project, use, call)
        case ast.Name() | ast.Attribute() if not project.is_of_library(use):
            variable = project.defined(use)
            is_local = variable.scope is function.node or (
                variable.scope and function.node in _around(use, variable.scope)
            )
            return not is_local and may_change(project, variable)
    return False


def _around(use: Use, scope: ast.AST) -> list[ast.AST]:
    return list(use.code.ancestors(scope)) if isinstance(scope, Function) else []


def _reads_shape(node: ast.AST, use: Use) -> bool:
    is_static = _name_of(node) in ("shape", "get_shape", "len")
    return is_static and not use.code.dotted(node)


def _branches_on(node: ast.AST, names: set[str]) -> bool:
    test = node.test if isinstance(node, _BRANCHES) else node
    is_branch = isinstance(node, (*_BRANCHES, ast.BoolOp, ast.FormattedValue))
    return is_branch and any(_name_of(part) in names for part in ast.walk(test))


def where_tracing_matters(
    project: Project, function: Use, tensors: Collection[str] = (), any_shape: bool = False
) -> str | None:
    """If the arguments named in `tensors` become tensors, or else if shapes become unknown."""
    try:
        for traced in _traced_with(project, function):
            uses = list(_body(traced))
            stored = [n for _, n in uses if isinstance(getattr(n, "ctx", None), ast.Store)]
            given = parameters(traced.node) if isinstance(traced.node, Function) else []
            unknown = {*(tensors if traced == function else given), *map(_name_of, stored)}
            for use in uses:
                if (
                    _leans_on_python(project, use, traced)
                    or (any_shape and _reads_shape(use.node, use))
                    or (tensors and _branches_on(use.node, unknown - {"self"}))
                ):
                    raise LostError(use)
    except LostError as lost:
        return str(lost)
    return None

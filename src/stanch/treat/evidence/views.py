"""Whether a view's base may be written after the view is kept, which a copy would miss."""

import ast

from stanch.treat.evidence.code import Function, Variable, called_name, parameters
from stanch.treat.evidence.project import LostError, Project, Use

_MOST_CALLERS = 3
_VIEWS = {"reshape", "view", "ravel", "squeeze", "transpose", "permute", "detach", "numpy"}


def _names_in(node: ast.AST) -> set[str]:
    return {name.id for name in ast.walk(node) if isinstance(name, ast.Name)}


def _root(node: ast.AST) -> ast.AST:
    """`a` for `a[0].T.reshape(2)`, but the call for `f(a)[0]`."""
    while isinstance(node, ast.Subscript | ast.Attribute) or (
        isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute)
    ):
        node = node.func if isinstance(node, ast.Call) else node.value
    return node


def _may_write(node: ast.AST, names: set[str]) -> bool:
    match node:
        case ast.AugAssign(target=target):
            return bool(_names_in(_root(target)) & names)
        case ast.Return(value=given) | ast.Yield(value=given) if given:
            parts = given.elts if isinstance(given, ast.Tuple) else [given]
            return any(_names_in(_root(p)) & names for p in parts if not isinstance(p, ast.Call))
        case ast.Subscript(ctx=ast.Store()):
            return bool(_names_in(_root(node)) & names)
        case ast.Call() if called_name(node) not in ("print", "len", "float", "int"):
            name = called_name(node)
            is_in_place = name.endswith("_") or name in ("fill", "sort", "put", "resize")
            passed = [*node.args, *(keyword.value for keyword in node.keywords)]
            passed += [node.func] if is_in_place else []
            roots = [root for root in map(_root, passed) if isinstance(root, ast.Name)]
            return any(root.id in names for root in roots)
    return False


def _sharing(names: set[str], body: list[ast.AST]) -> set[str]:
    """With the other local names of the same base."""
    groups = [
        {root.id, *(name for target in each.targets for name in _names_in(_root(target)))}
        for each in body
        if isinstance(each, ast.Assign) and isinstance(root := _root(each.value), ast.Name)
        if not isinstance(each.value, ast.Call) or called_name(each.value) in _VIEWS
    ]
    while more := {name for group in groups if group & names for name in group} - names:
        names = names | more
    return names


def _makes_any(loop: ast.AST, names: set[str]) -> bool:
    """By a call, since a slice is the same base again."""
    made = [n for n in ast.walk(loop) if isinstance(n, ast.Assign)]
    targets = [t for n in made if isinstance(n.value, ast.Call | ast.BinOp) for t in n.targets]
    targets += [loop.target] if isinstance(loop, ast.For) else []
    return any(_names_in(t) & names for t in targets if not isinstance(t, ast.Subscript))


def where_base_may_change(project: Project, value: Use, calls: int = 0) -> str | None:
    """Each base is new, or it would not leak. So only the rest of this call or pass matters."""
    code, node = value
    scope = code.scope_of(node)
    statement = next(above for above in code.ancestors(node) if isinstance(above, ast.stmt))
    body = list(ast.walk(scope))
    slices: list[ast.AST] = [part for part in ast.walk(node) if isinstance(part, ast.Subscript)]
    roots = {name for part in slices or [node] for name in _names_in(_root(part))}
    is_temporary = calls and isinstance(node, ast.Call) and called_name(node) not in _VIEWS
    names = set() if is_temporary else _sharing(roots - set(code.imports), body)
    later = [each for each in body if getattr(each, "lineno", 0) > (statement.end_lineno or 0)]
    for loop in code.ancestors(node):  # its next pass writes the same base, unless it makes one
        if isinstance(loop, ast.For | ast.While) and not _makes_any(loop, names):
            later += [each for each in ast.walk(loop) if statement not in code.ancestors(each)]
    places = [code.place(each) for each in later if _may_write(each, names)]
    if any(code.variable(name, node).scope is not scope for name in names):
        places.append(code.place(node))  # any other function may write it
    for name in names & set(parameters(scope)) if isinstance(scope, Function) else ():
        try:
            if calls == _MOST_CALLERS:
                raise LostError(value)
            for argument in project.arguments_for(Variable(scope, name), value):
                places += filter(None, [where_base_may_change(project, argument, calls + 1)])
        except LostError as lost:
            places.append(str(lost))
    return next(iter(places), None)

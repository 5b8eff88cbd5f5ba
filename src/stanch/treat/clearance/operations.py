"""Names what the code does with a value at one place, in the words of `rules.py`."""

import ast
import re

from stanch.treat.clearance.names import Names
from stanch.treat.evidence.project import Use

UNKNOWN = "?"
# These operations also read everything inside a container.
TAKE_CONTAINERS = {"format", "repr", "save", "log_value", "load_state_dict"}
# These operations make one new array or number from a list's items.
JOINING = {"stack", "cat", "concatenate", "vstack", "array", "tensor", "join"}
_FUNCTIONS = {
    **{"builtins.float": "float()", "builtins.int": "int()", "builtins.bool": "truth"},
    **{"builtins.len": "len", "builtins.abs": "abs", "builtins.sum": "join"},
}
_AT_ANY_PLACE = {
    **dict.fromkeys(("builtins.print", "builtins.str", "builtins.repr", "json.dumps"), "repr"),
    **dict.fromkeys(
        ("torch.save", "numpy.save", "numpy.savez", "pickle.dump", "json.dump"), "save"
    ),
    **{"wandb.log": "log_value", "copy.deepcopy": "save"},
}
_OF_LIBRARY_OBJECTS = {"add_scalar": "log_value", "load_state_dict": "load_state_dict"}
_OPTIONS = {"axis", "dim", "keepdim", "keepdims", "min", "max", "device", "retain_graph"}
_OPERATORS = {
    **dict.fromkeys((ast.Add, ast.Sub, ast.Mult, ast.Div, ast.USub), "+-*/"),
    ast.Pow: "**",
    ast.MatMult: "@",
}
_OWN_OPERATORS = {
    f"__{side}{name}__"
    for side in ("", "r", "i")
    for name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul")
}
_OWN_OPERATORS |= {"__array_ufunc__", "__array_function__", "__torch_function__"}


def _by_percent(template: str, place: int | None) -> str:
    """Return "format" if `%` formats the value as a number, which hides the rest of a tensor."""
    letters = re.findall(r"%[^a-zA-Z%(]*([a-zA-Z(])", template.replace("%%", ""))
    own = letters if place is None or "*" in template else letters[place : place + 1]
    return "format" if own and set(own) <= set("defg") else "repr"


def _by_braces(template: str, place: int | None) -> str:
    """Name the operation of `str.format`. With a format spec, a tensor prints as its number."""
    fields = re.findall(r"\{([^{}:]*)(:[^{}]+)?\}", template)
    if template.count("{") != len(fields) or not all(re.fullmatch(r"\w*", n) for n, _ in fields):
        return UNKNOWN
    if place is not None and not any(name for name, _ in fields):
        fields = fields[place : place + 1]
    return "format" if all(spec for _, spec in fields) else "repr"


def operation(names: Names, use: Use, path: tuple[object, ...] = ()) -> tuple[str, ast.AST]:
    """Return the operation's name and its result's node. `path` locates a contained value."""
    is_list = len(path) == 1
    code, node = use
    match above := code.parent(node):
        case ast.BinOp(left=ast.Constant(value=str(template)), op=ast.Mod()):
            place = next((slot for slot in path[:1] if isinstance(slot, int)), None)
            return _by_percent(template, place), above
        case ast.AugAssign(target=target) if target is node:
            return "+=", above
        case ast.BinOp(op=op) | ast.UnaryOp(op=op) | ast.AugAssign(op=op):
            names.forbid(_OWN_OPERATORS, "is an operator of your own, which may do anything")
            return _OPERATORS.get(type(op), UNKNOWN), above
        case ast.Compare(ops=[ast.Is() | ast.IsNot()], comparators=[ast.Constant()]):
            return "truth", above
        case ast.Compare(ops=ops):
            is_by_value = not any(
                isinstance(op, ast.Is | ast.IsNot | ast.In | ast.NotIn) for op in ops
            )
            return "compare" if is_by_value else UNKNOWN, above
        case ast.Subscript(value=whole, ctx=ast.Load() | ast.Store() as ctx) if whole is node:
            return "[]" if isinstance(ctx, ast.Load) else "[]=", above
        case ast.For() | ast.comprehension():
            return "iterate", above
        case ast.FormattedValue(conversion=conversion, format_spec=spec):
            is_number = conversion == -1 and any(
                isinstance(each, ast.Constant) for each in getattr(spec, "values", [])
            )
            return "format" if is_number else "repr", above
        case ast.Attribute(attr=name, ctx=ast.Load()):
            call = code.parent(above)
            if isinstance(call, ast.Call) and call.func is above:
                return name if _has_plain_options(call) else UNKNOWN, call
            return f".{name}", above
        case ast.Call(func=func) if func is not node:
            return _argument(names, Use(code, above), node, is_list), above
        case ast.keyword(arg=str()) if isinstance(call := code.parent(above), ast.Call):
            return _argument(names, Use(code, call), node, is_list), call
    return UNKNOWN, above


def _has_plain_options(call: ast.Call) -> bool:
    return {keyword.arg for keyword in call.keywords} <= _OPTIONS


def _argument(names: Names, use: Use, given: ast.AST, is_list: bool) -> str:
    code, call = use
    assert isinstance(call, ast.Call)
    function = names.library_name(Use(code, call.func))
    if function in _AT_ANY_PLACE:
        has_hook = any(keyword.arg in ("default", "cls") for keyword in call.keywords)
        return UNKNOWN if has_hook else _AT_ANY_PLACE[function]
    is_placed = given in call.args and not any(isinstance(each, ast.Starred) for each in call.args)
    place = call.args.index(given) if is_placed else None  # type: ignore[arg-type]
    match call.func:
        case ast.Attribute(value=ast.Constant(value=str(template)), attr="format"):
            return _by_braces(template, place)
        case ast.Attribute(attr=method) if method in _OF_LIBRARY_OBJECTS:
            return UNKNOWN if names.is_member(method) else _OF_LIBRARY_OBJECTS[method]
    # Only the first argument is understood, since a later one may be `out`.
    if call.args[:1] != [given] or not _has_plain_options(call):
        return UNKNOWN
    module, _, name = function.rpartition(".")
    # An array of objects keeps its items, and NumPy's `append` is not a list's.
    if name == "append" or (name in ("array", "asarray") and call.args[1:]):
        return UNKNOWN
    if module == "numpy" and is_list and name in ("mean", "sum", "std", "max", "min", "asarray"):
        return "array"
    if module in ("numpy", "torch", "numpy.linalg"):
        return name
    if module == "math":
        return module
    return _FUNCTIONS.get(function, UNKNOWN)

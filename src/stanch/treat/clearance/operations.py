"""Names what the code does with a value at one place, in the words of `rules.py`."""

import ast
import re

from stanch.treat.clearance.names import Names
from stanch.treat.evidence.project import Use

UNKNOWN = "?"
# These read all that lies in a container too.
TAKE_CONTAINERS = {"format", "repr", "save", "log_value", "load_state_dict"}
# These make one new array or number of a list's items.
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


def _formatting(template: str, as_text: str) -> str:
    """A tensor that is formatted as a number shows nothing else of itself."""
    return "repr" if re.search(as_text, template) else "format"


def operation(names: Names, use: Use, is_list: bool) -> tuple[str, ast.AST]:
    """With the node that gives its result."""
    code, node = use
    match above := code.parent(node):
        case ast.BinOp(left=ast.Constant(value=str(template)), op=ast.Mod()):
            return _formatting(template, r"%[^a-zA-Z%]*[sra]|%\("), above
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
            is_number = conversion == -1 and spec and re.search(r"[efg%]['\"]$", ast.unparse(spec))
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
    match call.func:
        case ast.Attribute(value=ast.Constant(value=str(template)), attr="format"):
            return _formatting(template, r"\{(?![\w]*:[^{}]*[efg%]\})")
        case ast.Attribute(attr=method) if method in _OF_LIBRARY_OBJECTS:
            return UNKNOWN if names.is_member(method) else _OF_LIBRARY_OBJECTS[method]
    # A later argument may be `out`.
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

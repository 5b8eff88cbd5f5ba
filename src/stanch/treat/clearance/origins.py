"""Tells from the code what kind of value an expression makes."""

import ast
import re
from collections.abc import Iterable
from typing import Literal, NamedTuple

from stanch.treat.clearance.mentions import Doubt
from stanch.treat.clearance.names import Names
from stanch.treat.evidence.project import Use

_DRAWS = "random|rand|randn|randint|integers|normal|standard_normal|uniform"
_ELEMENTWISE = "abs|exp|log|sqrt|square|pow|tanh|sin|cos|sigmoid|softmax|clip|clamp|relu"
_REDUCING = "sum|mean|std|var|norm"
_SCALAR = re.compile(
    r"builtins\.(int|float|bool|str|repr|len|bytes)|math\.(?!\w*prod)\w+|os\.urandom"
    r"|time\.(time|monotonic|perf_counter)"
    r"|random\.(Random\(\)\.)?(random|uniform|gauss|randint|randrange)"
)
_FILLED = re.compile(
    rf"(numpy|torch)\.(zeros|ones|full|empty|arange|linspace|eye|{_DRAWS})"
    rf"|numpy\.random\.((default_rng|RandomState)\(\)\.)?({_DRAWS})"
)
_OPTIONS_OF_FILLED = {"size", "dtype", "device", "generator", "loc", "scale", "low", "high"}
_COMPUTED = re.compile(
    rf"(numpy|torch)\.({_ELEMENTWISE}|{_REDUCING}|stack|cat|concatenate|array|tensor)"
)
_METHOD = re.compile(f"{_ELEMENTWISE}|{_REDUCING}|clone|copy|astype")
_LOSS = re.compile(r"torch\.nn\.(functional\.(\w+_loss|\w*cross_entropy\w*|kl_div)|\w+Loss\(\))")
_LAYER = re.compile(r"torch\.nn\.(Linear|Sequential|Conv\dd|Embedding)\(\)")
_OPTIONS_OF_COMPUTED = {"axis", "dim", "keepdim", "keepdims", "min", "max"}
_COUNTS, _PAIRS = ("builtins.range", "itertools.count", "tqdm.trange"), ("builtins.enumerate",)
_UNUSUAL_ARRAY = re.compile(r"\bobject|complex|cfloat|cdouble|'[FO]'")  # 'F' is Fortran's order.
_VIEWS = {"reshape", "view", "ravel", "flatten", "squeeze", "unsqueeze", "detach", "numpy", "cpu"}


class Kind(NamedTuple):
    # A scalar is immutable: a number, a string or None. An unknown kind is "other".
    of: Literal["scalar", "numpy", "torch", "other"]
    is_packed: bool  # Its elements lie in C order.


_A_SCALAR, _OTHER = Kind("scalar", is_packed=True), Kind("other", is_packed=False)


def _combined(operands: Iterable[Kind]) -> Kind:
    kinds = list(operands)
    libraries = {kind.of for kind in kinds}
    of = next((each for each in ("torch", "other", "numpy") if each in libraries), "scalar")
    return Kind(of, all(kind.is_packed for kind in kinds))  # type: ignore[arg-type]


class Origins:
    def __init__(self, names: Names) -> None:
        self._names = names
        self._kinds: dict[Use, set[Kind]] = {}  # The key is the place that makes the value.
        self._visited: set[Use] = set()

    def _maker(self, callee: Use) -> str:
        """Name what is called: `numpy.zeros`, `torch.nn.Linear()` or `random.Random().gauss`."""
        code, node = callee
        if name := self._names.library_name(callee):
            return name
        if isinstance(node, ast.Attribute) and not self._names.is_member(node.attr):
            return f"{self._class_of(Use(code, node.value))}.{node.attr}"
        return self._class_of(callee)

    def _class_of(self, instance: Use) -> str:
        found = set()
        try:
            for code, node in self._names.births(instance):
                while isinstance(node, ast.Call) and getattr(node.func, "attr", "") in (
                    "to",
                    "cuda",
                ):
                    node = vars(node.func)["value"]
                is_made = isinstance(node, ast.Call)
                found.add(
                    self._names.library_name(Use(code, vars(node)["func"])) if is_made else ""
                )
        except Doubt:
            return ""
        return f"{found.pop()}()" if len(found) == 1 else ""

    def kinds(self, use: Use) -> set[Kind]:
        """Return the kinds that a value may have, iterating since some depend on themselves."""
        if self._visited:
            return self._kinds_so_far(use)
        while True:
            before = sum(map(len, self._kinds.values()))
            self._visited = {use._replace(node=use.code.tree)}
            found, self._visited = self._kinds_so_far(use), set()
            if sum(map(len, self._kinds.values())) == before:
                return found or {_OTHER}

    def _kinds_so_far(self, use: Use) -> set[Kind]:
        try:
            births = self._names.births(use)
        except Doubt:
            return {_OTHER}
        for birth in births:
            if birth not in self._visited:
                self._visited.add(birth)
                found = self._kinds_of(birth)
                self._kinds.setdefault(birth, set()).update(found)
        return {kind for birth in births for kind in self._kinds.get(birth, ())}

    def is_surely(self, use: Use, library: str) -> bool:
        return {kind.of for kind in self.kinds(use)} == {library}

    def _kinds_of(self, birth: Use) -> Iterable[Kind]:
        if viewed := self.viewed(birth):
            kinds = self.kinds(viewed)
            is_array = getattr(getattr(birth.node, "func", None), "attr", "") == "numpy"
            return [k._replace(of="numpy") if is_array and k.of == "torch" else k for k in kinds]
        return [_OTHER] if (made := self.made(birth)) is None else made

    def viewed(self, birth: Use) -> Use | None:
        """Return the array of which this is a slice or another view in the same order."""
        match birth.node:
            case ast.Subscript(value=whole, slice=index):
                parts = index.elts if isinstance(index, ast.Tuple) else [index]
                places = [
                    Use(birth.code, part) for part in parts if not isinstance(part, ast.Slice)
                ]
                if all(self.is_surely(place, "scalar") for place in places):
                    return Use(birth.code, whole)
            case ast.Call(func=ast.Attribute(value=whole, attr=method), keywords=[]):
                if (
                    method in _VIEWS
                    and not self._names.is_member(method)
                    and not birth.code.dotted(whole)
                ):
                    return Use(birth.code, whole)
        return None

    def made(self, birth: Use) -> set[Kind] | None:
        """Return the kinds of a new value that nothing else refers to, or None if not new."""
        code, node = birth
        match node:
            # Complex products round differently by their layout in memory.
            case ast.Constant(value=complex()):
                return {_A_SCALAR._replace(is_packed=False)}
            case ast.BinOp(left=left, op=ast.Mod(), right=right):  # `%` may format a string.
                return self._operated(birth, [left, right]) | {_A_SCALAR}
            case ast.Constant() | ast.JoinedStr():
                return {_A_SCALAR}
            case ast.For(iter=ast.Call(func=func)) | ast.comprehension(iter=ast.Call(func=func)):
                counts = _PAIRS if isinstance(node.target, ast.Tuple) else _COUNTS
                return {_A_SCALAR} if self._maker(Use(code, func)) in counts else None
            case ast.BinOp(left=left, right=right) | ast.AugAssign(target=left, value=right):
                return self._operated(birth, [left, right])
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return self._operated(birth, [operand])
            case ast.Call():
                return self._called(birth, node)
        return None

    def _operated(self, at: Use, operands: list[ast.expr]) -> set[Kind]:
        found = {_A_SCALAR}
        for operand in operands:
            kinds = self.kinds(Use(at.code, operand))
            found = {_combined([one, other]) for one in found for other in kinds}
        return found

    def _called(self, birth: Use, call: ast.Call) -> set[Kind] | None:
        maker, options = self._maker(Use(birth.code, call.func)), {k.arg for k in call.keywords}
        library = Kind("torch" if maker.startswith("torch") else "numpy", is_packed=True)
        if _SCALAR.fullmatch(maker):
            return {_A_SCALAR}
        if any(_UNUSUAL_ARRAY.search(ast.unparse(each)) for each in (*call.args, *call.keywords)):
            return None
        if _FILLED.fullmatch(maker) and options <= _OPTIONS_OF_FILLED:
            return self._filled(birth, call, maker, library)
        if _LOSS.fullmatch(maker) or maker == "torch.nn.Linear()":
            is_hooked = maker.endswith("()") and self._names.has("register_forward_hook")
            return None if is_hooked else {library._replace(is_packed="Linear" in maker)}
        if not options <= _OPTIONS_OF_COMPUTED:
            return None
        if _COMPUTED.fullmatch(maker) and len(call.args) == 1:
            kinds = self._operated(birth, call.args)
            # NumPy hands an unknown argument to that argument's own class, or keeps it in an array.
            is_open = library.of == "numpy" and any(kind.of == "other" for kind in kinds)
            return kinds if is_open else {kind._replace(of=library.of) for kind in kinds}
        return self._by_method(birth, call)

    def _filled(self, birth: Use, call: ast.Call, maker: str, library: Kind) -> set[Kind] | None:
        name = maker.rpartition(".")[2]
        has_bounds = name in ("normal", "uniform", "integers", "randint")
        has_size = any(each.arg == "size" for each in call.keywords) or call.args[2 * has_bounds :]
        if ".random." in maker and not has_size:  # The call draws one number.
            return self._operated(birth, [*call.args, *(each.value for each in call.keywords)])
        types = [each.value for each in call.keywords if each.arg == "dtype"]
        types += call.args[1:2] if maker in ("numpy.zeros", "numpy.ones", "numpy.empty") else []
        if not all(
            isinstance(t, ast.Constant) or self._names.library_name(Use(birth.code, t))
            for t in types
        ):
            return None  # The array may hold objects.
        has_out = name in ("random", "standard_normal") and call.args[2:]
        filling = self._operated(birth, call.args[1:2] if name == "full" else [])
        return {library} if filling == {_A_SCALAR} and not has_out else None

    def _by_method(self, birth: Use, call: ast.Call) -> set[Kind] | None:
        if not isinstance(call.func, ast.Attribute):
            return None
        code, whole, method = birth.code, call.func.value, call.func.attr
        if code.dotted(whole) or self._names.is_member(method):
            return None
        if method == "item":
            return {_A_SCALAR}
        if not _METHOD.fullmatch(method) or call.args[2:]:  # A third argument may be `out`.
            return None
        if isinstance(whole, ast.Call) and _LAYER.fullmatch(self._maker(Use(code, whole.func))):
            return {Kind("torch", is_packed=False)}
        return self._operated(birth, [whole, *call.args * (method != "astype")])

    def is_one_number(self, birth: Use) -> bool:
        """Return whether the value, if it is a tensor, has no axes."""
        match birth.node:
            case ast.Call(func=ast.Attribute(attr=method), args=[], keywords=[]):
                return bool(re.fullmatch(_REDUCING, method))
            case ast.Call(func=func, args=[_, _], keywords=[]):
                is_reduced = not any(b"reduc" in code.text for code in self._names.project.files)
                maker = self._maker(Use(birth.code, func))
                return bool(_LOSS.fullmatch(maker)) and ("functional" in maker or is_reduced)
        return False

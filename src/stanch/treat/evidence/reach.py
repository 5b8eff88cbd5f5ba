"""Finds which of a container's items the job's code can reach: those at one end, or the best."""

import ast
import builtins
import re
from typing import NamedTuple

from stanch.treat.evidence.code import Code, called_name
from stanch.treat.evidence.project import Project, Use
from stanch.treat.evidence.reading import Read, counts_from_front, key_at

_ITERATING = {"sum", "min", "max", "sorted", "enumerate", "reversed", "zip", "sample", "choice"}
_ITERATING |= {"nsmallest", "nlargest"}
_A_COUNT = re.compile(r"[\w.]*(step|epoch|episode|iter|update|round)\w*")
_AN_END = re.compile(r"0|-1|:[\w.]+|-[\w.]+:")
_THE_BEST = re.compile(r"best|\b(arg)?(min|max)\(")


def _depth(read: Read, from_front: bool) -> ast.expr | None:
    """Return how deep a read goes: `n` for `x[-n]` and `x[-n:]`, or from the front `x[:n]`."""
    above = read.use.code.parent(read.use.node) if read.use else None
    index = above.slice if isinstance(above, ast.Subscript) else None
    match index.elts[0] if isinstance(index, ast.Tuple) and index.elts else index:
        case ast.Slice(lower=None, upper=depth, step=None) if from_front:
            return None if isinstance(depth, ast.UnaryOp) else depth
        case ast.Constant(value=int(place)) if from_front:
            return ast.Constant(place + 1)
        case ast.UnaryOp(op=ast.USub(), operand=depth) if not from_front:
            return depth
        case ast.Slice(lower=ast.UnaryOp(op=ast.USub(), operand=depth), upper=None, step=None):
            return None if from_front else depth
    return None


def reach_of(container: Use, reads: list[Read], from_front: bool = False) -> str | None:
    """Return how far from that end the reads go, as code that is valid at the store."""
    depths = [_depth(read, from_front) for read in reads]
    numbers = [d.value for d in depths if isinstance(d, ast.Constant) and type(d.value) is int]
    others = [(r.use, d) for r, d in zip(reads, depths, strict=True) if r.use and d]
    others = [(use, depth) for use, depth in others if not isinstance(depth, ast.Constant)]
    if not reads or len(numbers) + len(others) < len(reads) or 0 in numbers:
        return None
    if not others:
        return str(max(numbers))
    if len({ast.unparse(depth) for _, depth in others}) > 1 or max(numbers, default=1) > 1:
        return None
    if not all(_means_the_same(use, depth, container) for use, depth in others):
        return None
    return ast.unparse(others[0][1])


def _means_the_same(read: Use, depth: ast.expr, container: Use) -> bool:
    """Return whether `depth` is the same global or `self` attribute at the read and the store."""
    code = container.code
    match depth:
        case ast.Name(id=name) if read.code is code:
            return all(code.variable(name, at.node).scope is code.tree for at in (read, container))
        case ast.Attribute(value=ast.Name(id="self")):
            text = ast.unparse(container.node)
            return text.startswith("self.") and text == ast.unparse(read.node)
    return False


def keys_back(container: Use, reads: list[Read]) -> int | None:
    """Return how many keys are in use, for a dict set at `x[step]` and read at `x[step - 3]`."""
    key = key_at(container)
    count = ast.unparse(key) if key else ""
    keys = [read.use and not read.is_whole and key_at(read.use) for read in reads]
    texts = [ast.unparse(each) if each else "" for each in keys]
    backs = ["0" if text == count else text.removeprefix(f"{count} - ") for text in texts]
    is_apt = _A_COUNT.fullmatch(count) and all(
        back.isdigit() and text.startswith(count) for back, text in zip(backs, texts, strict=True)
    )
    return 1 + max(map(int, backs)) if is_apt and backs else None


class Choice(NamedTuple):
    """A choice of the best items, as in `max(runs.values(), key=f)` or `sorted(runs)[:3]`."""

    function: str
    view: str  # This is ".values()", ".items()" or empty.
    options: str  # These are the keyword arguments, each after a comma.
    part: str  # This is the slice taken of a sorted list.

    def among(self, name: str) -> str:
        return f"{self.function}({name}{self.view}{self.options}){self.part}"


def _free_names(expression: ast.AST) -> list[ast.Name]:
    parts = list(ast.walk(expression))
    own = {each.arg for each in parts if isinstance(each, ast.arg)} | {"self"}
    return [each for each in parts if isinstance(each, ast.Name) and each.id not in own]


def _holds_at(container: Use, expression: ast.AST) -> bool:
    """Return whether the expression's names mean the same variables at the store."""
    code, names = container.code, _free_names(expression)
    return all(code.variable(n.id, n) == code.variable(n.id, container.node) for n in names)


def _is_set_once(code: Code, name: ast.Name) -> bool:
    """Return whether a name is bound only once. If not, a choice by it may change later."""
    binders = code.binders.get(name.id, [])
    if not binders:
        return bool(code.dotted(name)) or hasattr(builtins, name.id)
    loops = (up for up in code.ancestors(binders[0]) if isinstance(up, ast.For | ast.While))
    return len(binders) == 1 and not any(loops)


def best_index(read: Read, container: Use) -> str | None:
    """Return the index in a read like `models[best]`, as code that is valid at the store."""
    code = container.code
    if not (read.use and read.use.code is code and counts_from_front(read)):
        return None
    index = key_at(read.use)
    if isinstance(index, ast.Name) and len(binders := code.binders.get(index.id, [])) == 1:
        index = getattr(code.parent(binders[0]), "value", index)
    # The attribute may be set only just before this read, so its value is used.
    elif isinstance(index, ast.Attribute):
        near = [n for n in ast.walk(code.scope_of(index)) if isinstance(n, ast.Assign)]
        values = [n.value for n in near if ast.unparse(n.targets[0]) == ast.unparse(index)]
        index = values[0] if len(values) == 1 else index
    text = ast.unparse(index) if index and _holds_at(container, index) else ""
    return text if _THE_BEST.search(text) else None


def _end_taken(code: Code, ordered: ast.AST) -> ast.expr | None:
    """Return the slice at one end of a sorted list, if the code takes nothing else from it."""
    above = code.parent(ordered)
    takers = [above]
    if isinstance(above, ast.Assign) and isinstance(name := above.targets[0], ast.Name):
        words = [each for each in code.all(ast.Name) if each.id == name.id and each is not name]
        own = code.variable(name.id, name)
        takers = [code.parent(word) for word in words if code.variable(name.id, word) == own]
    slices = [each.slice for each in takers if isinstance(each, ast.Subscript)]
    is_one = len(slices) == len(takers) and len(set(map(ast.unparse, slices))) == 1
    return slices[0] if is_one and _AN_END.fullmatch(ast.unparse(slices[0])) else None


def choice_in(read: Read, container: Use) -> Choice | None:
    if read.use is None or read.use.code is not container.code:
        return None
    code, given = read.use
    view = ""
    if getattr(code.parent(given), "attr", "") in ("values", "items"):
        view, given = f".{vars(code.parent(given))['attr']}()", code.parent(code.parent(given))
    if not isinstance(call := code.parent(given), ast.Call):
        return None
    options = [each for each in call.keywords if each.arg != "default"]
    rule: list[ast.AST] = [*options]
    match called_name(call), call.args:
        case "max" | "min" as name, [_] if isinstance(call.func, ast.Name):
            part = ""
        case "sorted" as name, [_] if end := _end_taken(code, call):
            text, rule = ast.unparse(end), [*rule, end]
            part = {"0": "[:1]", "-1": "[-1:]"}.get(text, f"[{text}]")
        case "nsmallest" | "nlargest" as which, [
            ast.Name() | ast.Attribute() | ast.Constant() as n,
            _,
        ]:
            name, rule = "sorted", [*rule, n]
            part = f"[:{ast.unparse(n)}]" if which == "nsmallest" else f"[-{ast.unparse(n)}:]"
        case _:
            return None
    is_fixed = all(_is_set_once(code, n) for each in rule for n in _free_names(each))
    if is_fixed and all(_holds_at(container, each) for each in rule):
        return Choice(name, view, "".join(f", {ast.unparse(o)}" for o in options), part)
    return None


def takes_items_apart(read: Read) -> bool:
    """Return whether the job's code gets the items, not a library that may save them whole."""
    above = read.use.code.parent(read.use.node) if read.use else None
    if isinstance(above, ast.Call) and read.use:
        is_of_arrays = read.use.code.dotted(above.func).startswith(("numpy.", "torch.", "jax."))
        return called_name(above) in _ITERATING and not is_of_arrays
    if isinstance(above, ast.Subscript) and read.use:
        return takes_items_apart(read._replace(use=Use(read.use.code, above))) or not isinstance(
            read.use.code.parent(above), ast.Call | ast.keyword | ast.Return
        )
    is_view = isinstance(above, ast.Attribute) and above.attr in ("values", "items")
    return is_view or isinstance(above, ast.comprehension | ast.For | ast.Compare)


def is_field_read(project: Project, label: str, but_of: str) -> bool:
    """Return whether any code reads the field `label`, which is `['name']` or `.name`."""
    # Reads through `but_of`, the item's name before it is stored, do not count.
    name = label.strip(".[]'")
    for code in project.files:
        for node in code.all(ast.expr, name):
            above = code.parent(node)
            if isinstance(node, ast.Attribute) and label == f".{node.attr}":
                if isinstance(node.ctx, ast.Load) and ast.unparse(node.value) != but_of:
                    return True
            elif isinstance(node, ast.Constant) and node.value == name:
                is_set = isinstance(getattr(above, "ctx", None), ast.Store)
                is_early = isinstance(above, ast.Subscript) and ast.unparse(above.value) == but_of
                if not (is_set or is_early or (isinstance(above, ast.Dict) and node in above.keys)):
                    return True
    return False


def attributes_read(reads: list[Read]) -> list[str]:
    """Return the items' attributes that are read, by an index, in a loop or in a lambda."""
    found = set()
    for code, node in (read.use for read in reads if read.use):
        statement = next(above for above in code.ancestors(node) if isinstance(above, ast.stmt))
        parts = list(ast.walk(statement))
        loops = [each for each in parts if isinstance(each, ast.For | ast.comprehension)]
        targets = [loop.target for loop in loops if node in ast.walk(loop.iter)]
        items = {getattr(name, "id", "") for target in targets for name in ast.walk(target)}
        items |= {each.arg for each in parts if isinstance(each, ast.arg)}
        for part in (each for each in parts if isinstance(each, ast.Attribute)):
            is_indexed = isinstance(part.value, ast.Subscript) and part.value.value is node
            if is_indexed or getattr(part.value, "id", None) in items:
                found.add(part.attr)
    return sorted(found)

"""Follows a value to every use of it: through names, containers, calls and returns."""

import ast
from collections.abc import Iterator
from typing import NamedTuple

from stanch.treat.clearance import rules
from stanch.treat.clearance.mentions import Doubt, is_read
from stanch.treat.clearance.names import Names, defaults_of
from stanch.treat.clearance.operations import JOINING, TAKE_CONTAINERS, operation
from stanch.treat.clearance.origins import Origins
from stanch.treat.evidence.code import Function, Variable
from stanch.treat.evidence.project import Project, Use

Slot = int | str | None  # A slot is a tuple's index, a dict's key, or None for any place.
ANY_KEY = "*"  # This slot is any place in what is known to be a dict.
_DEEPEST, _MOST_USES = 5, 20_000
_ADDING = ("append", "appendleft", "extend")
_EMPTY = ("builtins.list", "builtins.dict", "collections.deque", "collections.OrderedDict")
_PLAIN_DEFAULTS = ("builtins.list", "builtins.float", "builtins.int")
_REORDERING = ("builtins.list", "builtins.tuple", "builtins.reversed")
_PLAIN_DUNDERS = ("__init__", "__len__", "__repr__", "__str__")


class Held(NamedTuple):
    """The way in which an expression holds the value that is followed."""

    rule: rules.Rule
    # This has the slots in the containers around the value, outermost first.
    path: tuple[Slot, ...] = ()
    # Objects this many levels out from the value, or more, are written to in place. So any other
    # object that is put at such a level may come to hold the value, and is followed too.
    shared_from: int = _DEEPEST

    def at(self, *path: Slot) -> "Held":
        return self._replace(path=path)

    def put_at(self, slot: Slot) -> "Held":
        """Return how an existing container holds the value once it is put in that slot."""
        return Held(self.rule, (slot, *self.path), min(self.shared_from, len(self.path) + 1))

    @property
    def item(self) -> "Held":
        return self.at(*self.path[1:])


class Step(NamedTuple):
    operation: str
    use: Use
    result: ast.AST


def _slot(index: ast.AST | None) -> Slot:
    return index.value if isinstance(index, ast.Constant) and isinstance(index.value, str) else None


def _may_be(slot: Slot, index: ast.AST | None) -> bool:
    return slot in (None, ANY_KEY) or not isinstance(index, ast.Constant) or index.value == slot


class Follower:
    """Follows a value, and raises Doubt at the first use that its rule does not list."""

    def __init__(self, project: Project) -> None:
        self.names = Names(project)
        self.origins = Origins(self.names)
        # These are the operations on the value itself.
        self.steps: dict[rules.Rule, list[Step]] = {}
        self.adopted: dict[rules.Rule, list[Use]] = {}  # These are the places that made the value.
        # From each of these nodes on, the given rule applies.
        self.turns: dict[ast.AST, rules.Rule] = {}
        self._seen: set[tuple[object, ...]] = set()

    def _is_new(self, *key: object) -> bool:
        is_new = key not in self._seen
        self._seen.add(key)
        return is_new

    def follow(self, use: Use, held: Held) -> None:
        if len(held.path) > _DEEPEST or len(self._seen) > _MOST_USES:
            raise Doubt(use, "takes it to too many places to follow")
        held = held._replace(rule=self.turns.get(use.node, held.rule))
        if isinstance(use.node, ast.AugAssign):  # Adding to a number makes a new value.
            self._reach(self.names.variable(Use(use.code, use.node.target)), held)
        elif self._is_new(use, held) and not self._moves(use, held):
            self._in_container(use, held) if held.path else self._itself(use, held)

    def adopt(self, use: Use, held: Held) -> None:
        """Go back to where the expression's object was made, and follow all its names."""
        for birth in self.names.births(use):
            code, node = birth
            if not self._is_new("adopted", birth, held):
                continue
            if isinstance(node, ast.Subscript) and not isinstance(node.slice, ast.Slice):
                self.adopt(Use(code, node.value), held.at(_slot(node.slice), *held.path))
                continue
            if (parts := self._parts(birth, held)) is not None:
                is_dict = isinstance(node, ast.Dict | ast.DictComp) or (
                    isinstance(node, ast.Call)
                    and "dict" in self.names.library_name(Use(code, node.func)).lower()
                )
                is_keyed = is_dict and held.path[:1] == (None,)
                self.follow(birth, held.at(ANY_KEY, *held.path[1:]) if is_keyed else held)
                for part in parts:
                    self._put_in(Use(code, part), held)
            elif self.origins.is_surely(birth, "scalar"):
                continue
            elif isinstance(node, ast.AugAssign) or (not held.path and self.origins.made(birth)):
                self.follow(birth, held)
            else:
                raise Doubt(birth, "gives an object that other code may have too")
            self.adopted.setdefault(held.rule, []).extend([] if held.path else [birth])

    def _parts(self, birth: Use, held: Held) -> list[ast.expr] | None:
        """Return the items of a newly made container that may be on the value's path."""
        code, node = birth
        match node:
            case ast.List(elts=parts) | ast.Tuple(elts=parts):
                return parts
            case ast.Dict(keys=keys, values=parts) if all(keys):
                slot = next(iter(held.path), None)
                return [part for key, part in zip(keys, parts, strict=True) if _may_be(slot, key)]
            case ast.ListComp(elt=part) | ast.DictComp(value=part):
                return [part]
            case ast.Call(func=func, args=given, keywords=[] | [ast.keyword(arg="maxlen")]):
                maker = self.names.library_name(Use(code, func))
                made_by = [self.names.library_name(Use(code, each)) for each in given]
                has_default = maker == "collections.defaultdict" and set(made_by) <= {
                    *_PLAIN_DEFAULTS
                }
                return [] if has_default or (maker in _EMPTY and not given) else None
        return None

    def _put_in(self, part: Use, container: Held) -> None:
        """Follow an inner container that is put on the path, as it may have other names."""
        if len(container.path) > container.shared_from:
            self.adopt(part, container.item)

    def _reach(self, variable: Variable, held: Held) -> None:
        for code, node in self.names.mentions(variable):
            if is_read(node) or isinstance(code.parent(node), ast.AugAssign):
                self.follow(Use(code, node), held)

    def _assign(self, target: Use, held: Held) -> None:
        code, node = target
        match node:
            case ast.Tuple(elts=parts) | ast.List(elts=parts) if held.path or held.rule.aliases:
                is_spread = any(isinstance(part, ast.Starred) for part in parts)
                for place, part in enumerate(parts):
                    slot = next(iter(held.path), None)
                    if is_spread or not isinstance(slot, int) or slot == place:
                        self._assign(Use(code, part), held.item)
            case ast.Subscript(value=whole, slice=index) if not isinstance(index, ast.Slice):
                self.adopt(Use(code, whole), held.put_at(_slot(index)))
            case ast.Name() | ast.Attribute():
                self._reach(self.names.variable(target), held)
            case _:
                raise Doubt(target, held.rule.danger)

    def _moves(self, use: Use, held: Held) -> bool:
        """Return whether the code only passes the value on or drops it, and if so follow it."""
        code, node = use
        result = Use(code, above := code.parent(node))
        match above:
            case ast.Expr() | ast.UnaryOp(op=ast.Not()) | ast.If() | ast.While():
                pass
            case ast.IfExp(test=test) | ast.Assert(test=test) if test is node:
                pass
            case ast.IfExp() | ast.BoolOp():
                self.follow(result, held)
            case ast.Assign(targets=targets):
                for target in targets:
                    self._assign(Use(code, target), held)
            case ast.AnnAssign(target=target):
                self._assign(Use(code, target), held)
            case ast.NamedExpr(target=target):
                self._assign(Use(code, target), held)
                self.follow(result, held)
            case ast.Tuple(elts=parts):
                is_spread = any(isinstance(part, ast.Starred) for part in parts)
                self.follow(result, held.at(None if is_spread else parts.index(node), *held.path))  # type: ignore[arg-type]
            case ast.Dict(keys=keys, values=parts) if node in parts and all(keys):
                self.follow(result, held.at(_slot(keys[parts.index(node)]) or ANY_KEY, *held.path))
            case ast.List() | ast.ListComp() | ast.GeneratorExp():
                self.follow(result, held.at(None, *held.path))
            case ast.DictComp(value=part) if part is node:
                self.follow(result, held.at(ANY_KEY, *held.path))
            case ast.Return():
                for call in self.names.callers(Use(code, code.scope_of(above))):
                    self.follow(call, held)
            case ast.arguments() if isinstance(function := code.parent(above), Function):
                [name] = [key.arg for key, given in defaults_of(function).items() if given is node]
                self._reach(Variable(function, name), held)
            case ast.Call(func=func) if func is not node:
                return self._is_passed_on(result, node, held)
            case ast.keyword() if isinstance(code.parent(above), ast.Call):
                return self._is_passed_on(Use(code, code.parent(above)), node, held)
            case _:
                return False
        return True

    def _is_passed_on(self, call: Use, argument: ast.AST, held: Held) -> bool:
        code, node = call
        assert isinstance(node, ast.Call) and isinstance(argument, ast.expr)
        if parameters := list(self.names.parameters_for(call, argument)):
            for parameter in parameters:
                self._reach(parameter, held)
        elif isinstance(node.func, ast.Attribute) and node.func.attr in _ADDING:
            inner = held.item if node.func.attr == "extend" else held
            if node.func.attr == "extend" and not held.path and not held.rule.aliases:
                return False
            self.adopt(Use(code, node.func.value), inner.put_at(None))
        elif self.names.library_name(Use(code, node.func)) in ("builtins.max", "builtins.min"):
            if node.keywords or "compare" not in held.rule.ends or len(held.path) > 1:
                return False
            self.follow(call, held if node.args[1:] else held.item)
        else:
            return False
        return True

    def _in_container(self, use: Use, held: Held) -> None:
        code, node = use
        name, above = operation(self.names, use, held.path)
        result, inner = Use(code, above), held.path[1:]
        function = (
            self.names.library_name(Use(code, above.func)) if isinstance(above, ast.Call) else ""
        )
        match above:
            case ast.Subscript(value=whole, slice=index) if whole is node:
                self._indexed(result, index, held)
            case ast.For() | ast.comprehension() | ast.Compare(ops=[ast.In() | ast.NotIn()]) if (
                isinstance(held.path[0], str)
            ):
                pass  # Only the dict's keys are read.
            case ast.For(target=target) | ast.comprehension(target=target):
                self._assign(Use(code, target), held.item)
            case ast.Call(args=[given]) if name in ("append", "appendleft"):
                self._put_in(Use(code, given), held)
            case ast.Call(args=[given]) if name == "extend":
                if len(held.path) > held.shared_from:
                    self.adopt(Use(code, given), held.at(None, *inner))
            case ast.Call(args=[] | [_]) if name in ("pop", "popleft", "get"):
                self.follow(result, held.item)
            case ast.Call(keywords=[]) if name == "values" or function in _REORDERING:
                self.follow(result, held.at(None, *inner))
            case ast.Call() if name == "items" or function == "builtins.enumerate":
                self.follow(result, held.at(None, 1, *inner))
            case ast.Call(args=given, keywords=[]) if function == "builtins.zip" and not any(
                isinstance(each, ast.Starred) for each in given
            ):
                self.follow(result, held.at(None, given.index(node), *inner))  # type: ignore[arg-type]
            case _ if name in TAKE_CONTAINERS or (name in JOINING and not inner):
                self._apply(Step(name, use, above), held.at())
            case _ if name not in ("len", "truth", "keys", "clear"):
                raise Doubt(result, held.rule.danger)

    def _indexed(self, use: Use, index: ast.expr, held: Held) -> None:
        code, node = use
        above = code.parent(node)
        if not isinstance(index, ast.Slice) and not self.origins.is_surely(
            Use(code, index), "scalar"
        ):
            self.names.forbid({"slice", "s_"}, "may make a slice that passes for an index")
        if isinstance(above, ast.Delete) or not _may_be(held.path[0], index):
            return
        if is_read(node) or isinstance(above, ast.AugAssign):
            self.follow(
                use, held.at(None, *held.path[1:]) if isinstance(index, ast.Slice) else held.item
            )
        elif isinstance(above, ast.Assign) and not isinstance(index, ast.Slice):
            self._put_in(Use(code, above.value), held)
        else:
            raise Doubt(Use(code, above), held.rule.danger)

    def _itself(self, use: Use, held: Held) -> None:
        code, node = use
        above = code.parent(node)
        if held.rule is rules.INSTANCE and isinstance(above, ast.Attribute):
            is_called = getattr(code.parent(above), "func", None) is above
            is_bound = self.names.project.definitions(above.attr) and not is_called
            if is_bound or above.attr.startswith("__"):
                raise Doubt(Use(code, above), held.rule.danger)
            return
        name, result = operation(self.names, use)
        self._apply(Step(name, use, result), held)

    def _apply(self, step: Step, held: Held) -> None:
        name, (code, node), above = step
        rule, result = held.rule, Use(code, above)
        function = (
            self.names.library_name(Use(code, above.func)) if isinstance(above, ast.Call) else ""
        )
        is_listed = name in rule.ends | rule.aliases | rule.derives
        operands = (above.left, above.right) if isinstance(above, ast.BinOp) else ()
        kinds = {kind.of for each in operands for kind in self.origins.kinds(Use(code, each))}
        is_listed &= rule.allows_numpy or not (function.startswith("numpy") or "numpy" in kinds)
        if not (is_listed or (rule is rules.UNWRITTEN and self._is_first_filling(step))):
            raise Doubt(result, rule.danger)
        self.steps.setdefault(rule, []).append(step)
        if isinstance(above, ast.AugAssign) and above.value is node:
            self._accumulate(Use(code, above.target), held)
        elif name == "iterate" and name in rule.aliases:
            self._assign(Use(code, vars(above)["target"]), Held(rule))
        elif name in rule.aliases:
            self.follow(result, Held(rule))
        elif name in rule.derives:
            self.follow(result, Held(rules.DERIVED))

    def _accumulate(self, total: Use, held: Held) -> None:
        """Follow `total += value`. A tensor joins its graph in place; a list keeps its rows."""
        if held.rule.derives:
            self.adopt(total, Held(rules.DERIVED, shared_from=0))
            self._assign(total, Held(rules.DERIVED, shared_from=0))
        elif held.rule.aliases and "iterate" not in held.rule.ends:
            for birth in self.names.births(total):
                is_number = {"scalar", "numpy", "torch"} >= {
                    k.of for k in self.origins.kinds(birth)
                }
                if not (is_number or isinstance(birth.node, ast.AugAssign)):
                    raise Doubt(total, "may be a list, which would keep parts of it")

    def _is_first_filling(self, step: Step) -> bool:
        """Return whether the step writes to a new array before any of it is passed on."""
        code, node = step.use
        if step.operation not in ("[]=", "+=", "fill") or not isinstance(node, ast.Name):
            return False
        made = [b for b in self.names.births(step.use) if not isinstance(b.node, ast.AugAssign)]
        if len(made) != 1 or not self.origins.made(made[0]):
            return False
        first = made[0].code.parent(made[0].node)
        if [getattr(target, "id", "") for target in getattr(first, "targets", [])] != [node.id]:
            return False
        # Another function that names the array might be called between these lines.
        mentions = self.names.mentions(self.names.variable(step.use))
        if any(at.scope_of(each) is not made[0].code.scope_of(first) for at, each in mentions):
            return False
        for statement in _statements_after(Use(code, first)):
            uses = [n for n in ast.walk(statement) if isinstance(n, ast.Name) and n.id == node.id]
            for use in uses:
                name, _ = operation(self.names, Use(code, use))
                if name not in rules.UNWRITTEN.ends | {"[]=", "+=", "fill"}:
                    return False
            if node in uses:
                return True
        return False

    def check_classes(self) -> None:
        """Check that every instance of a class whose attributes were followed can be followed."""
        for code, kind in self.names.classes:
            assert isinstance(kind, ast.ClassDef)
            for base in (*kind.bases, *kind.keywords, *kind.decorator_list):
                if ast.unparse(base) != "object":
                    raise Doubt(Use(code, base), f"may read or save what a {kind.name} holds")
            for call in self.names.callers(Use(code, kind)):
                self.follow(call, Held(rules.INSTANCE))
            for method in kind.body:
                if not isinstance(method, ast.FunctionDef):
                    self._check_is_no_method(Use(code, method))
                    continue
                is_special = method.name.startswith("__") and method.name not in _PLAIN_DUNDERS
                if is_special or not method.args.args or method.args.posonlyargs:
                    raise Doubt(Use(code, method), rules.INSTANCE.danger)
                self.names.check_decorators(Use(code, method))
                self._reach(Variable(method, method.args.args[0].arg), Held(rules.INSTANCE))

    def _check_is_no_method(self, statement: Use) -> None:
        """Allow only data in a class's body, since a function assigned there gets `self` too."""
        value = getattr(statement.node, "value", None)
        is_data = isinstance(value, ast.List | ast.Dict | ast.Tuple) or (
            value and self.origins.is_surely(Use(statement.code, value), "scalar")
        )
        if not (
            is_data or (value is None and isinstance(statement.node, ast.Pass | ast.AnnAssign))
        ):
            raise Doubt(statement, rules.INSTANCE.danger)


def _statements_after(statement: Use) -> Iterator[ast.stmt]:
    above = statement.code.parent(statement.node)
    for block in (getattr(above, name, []) for name in ("body", "orelse", "finalbody")):
        yield from block[block.index(statement.node) + 1 :] if statement.node in block else ()

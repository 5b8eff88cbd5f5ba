"""Make a container last only for the call, the object or the round that it was meant for."""

import re
from collections.abc import Iterator

import libcst as cst

from stanch.treat.editing.patch import Edits, Patch
from stanch.treat.editing.source import Source, inside, last_name, names_in
from stanch.treat.evidence.reading import names_of
from stanch.treat.leak_context import LeakContext
from stanch.treat.recipes.closing import at_end_of_block
from stanch.treat.recipes.emptying import comes_again, is_read_only_in_rounds

_MUTABLE = cst.List | cst.Dict | cst.Set | cst.Call
_RESETS = re.compile(r"_?(reset|clear)(_|$)")
# The first pair is TorchMetrics's, and the second is Keras's.
_RESET_AFTER = {"compute": "reset", "result": "reset_state"}
_STARTS_OR_ENDS_A_ROUND = re.compile(
    r"_?(reset|clear|flush)(_|$)|(?=.*(epoch|episode|rollout|round))(?=.*(begin|start|new|end|finish))"
)


def _first_statement(function: cst.FunctionDef) -> cst.CSTNode | None:
    body = function.body.body if isinstance(function.body, cst.IndentedBlock) else ()
    return next(iter(body[function.get_docstring() is not None :]), None)


def _methods(owner: cst.ClassDef) -> dict[str, cst.FunctionDef]:
    return {m.name.value: m for m in owner.body.body if isinstance(m, cst.FunctionDef)}


def _own_attribute(node: cst.CSTNode) -> str | None:
    """Return `x` for `self.x` and `self.x[key]`."""
    match node.value if isinstance(node, cst.Subscript) else node:
        case cst.Attribute(value=cst.Name(value="self"), attr=cst.Name(value=name)):
            return name
    return None


def _owner(leak: LeakContext) -> tuple[Source, cst.ClassDef, str] | None:
    """Return the class whose method fills the holder, and the attribute's name."""
    store = leak.store if leak.finding.cause == "container_growth" else None
    if store and (name := _own_attribute(store.target)):
        for above in store.source.ancestors(store.node):
            if isinstance(above, cst.ClassDef):
                return store.source, above, name
    return None


def _assignments(scope: cst.CSTNode) -> Iterator[tuple[cst.BaseExpression, cst.BaseExpression]]:
    """Yield each assignment's target with its value, also in `a, b = [], []`."""
    pairs = [(t.target, each.value) for each in inside(scope, cst.Assign) for t in each.targets]
    pairs += [(each.target, each.value) for each in inside(scope, cst.AnnAssign) if each.value]
    for target, value in pairs:
        if isinstance(target, cst.Tuple) and isinstance(value, cst.Tuple):
            parts = zip(target.elements, value.elements, strict=False)
            yield from ((one.value, other.value) for one, other in parts)
        else:
            yield target, value


def _empties(method: cst.FunctionDef, name: str) -> bool:
    targets: list[cst.CSTNode] = []
    targets += [target for target, _ in _assignments(method) if isinstance(target, cst.Attribute)]
    targets += [a.value for a in inside(method, cst.Attribute) if a.attr.value == "clear"]
    targets += [each.target for each in inside(method, cst.Del)]
    return name in map(_own_attribute, targets)


def own_default(leak: LeakContext) -> Iterator[Patch]:
    store = leak.store if leak.finding.cause == "container_growth" else None
    use = leak.use_of(store.source, store.target) if store else None
    for variable in names_of(leak.project, use) if use else ():
        function_name = getattr(variable.scope, "name", None)
        for source in leak.files(f"def {function_name}") if function_name else ():
            for parameter in source.all(cst.Param):
                function, name = source.parent(source.parent(parameter)), parameter.name.value
                if (
                    isinstance(function, cst.FunctionDef)
                    and source.line_of(function.name) == getattr(variable.scope, "lineno", 0)
                    and (function.name.value, name) == (function_name, variable.name)
                    and isinstance(parameter.default, _MUTABLE)
                    and (first := _first_statement(function))
                ):
                    code = f"if {name} is None:\n    {name} = {source.code(parameter.default)}"
                    edits = Edits(source).rewrite(parameter.default, "None").before(first, code)
                    effect = f"A call no longer finds in `{name}` what earlier calls put there."
                    yield Patch(
                        "own_default", f"Make `{name}` anew for each call.", effect, [edits]
                    )
                    return


def own_attribute(leak: LeakContext) -> Iterator[Patch]:
    if not (found := _owner(leak)):
        return
    source, owner, name = found
    constructor = _methods(owner).get("__init__")
    for line in owner.body.body:
        shared = _assignments(line) if isinstance(line, cst.SimpleStatementLine) else ()
        for target, value in shared:
            if last_name(target) != name or not isinstance(value, _MUTABLE):
                continue
            edits, code = Edits(source), f"self.{name} = {source.code(value)}"
            if constructor and (first := _first_statement(constructor)):
                edits.before(first, code)
            elif not (constructor or owner.bases or owner.decorators):
                edits.after(line, f"def __init__(self):\n    {code}")
            if edits and len(inside(line, cst.AssignTarget)) <= 1 == len(list(_assignments(line))):
                summary = f"Give each {owner.name.value} a `{name}` of its own."
                effect = f"One no longer finds in `{name}` what the others put there."
                yield Patch("own_attribute", summary, effect, [edits.remove(line)])


def _resets_of_own_class(leak: LeakContext) -> dict[str, str]:
    """Map each method that reads the holder to the method that empties it."""
    if not (found := _owner(leak)) or not leak.store:
        return {}
    _, owner, name = found
    methods, filler = _methods(owner), leak.store.source.scope_of(leak.store.node)
    resets = [key for key, m in methods.items() if _RESETS.match(key) and _empties(m, name)]
    readers = {key for key, m in methods.items() if name in names_in(m) and m is not filler}
    return dict.fromkeys(readers - {"__init__", *resets}, resets[0]) if resets else {}


def call_reset(leak: LeakContext) -> Iterator[Patch]:
    """Call the unused method that empties the holder, in the job's class or a library metric."""
    own = _resets_of_own_class(leak)
    on_path = set(re.findall(r"\w+", leak.finding.holder or "")) - {leak.holder_name}
    for source in leak.files() if (own or leak.holder) and is_read_only_in_rounds(leak) else ():
        calls = [c.func for c in source.all(cst.Call) if isinstance(c.func, cst.Attribute)]
        texts = set(map(source.code, calls))
        for read in reversed([each for each in calls if each.attr.value in (own or _RESET_AFTER)]):
            receiver, statement = source.code(read.value), source.statement_of(read)
            reset = f"{receiver}.{(own or _RESET_AFTER)[read.attr.value]}"
            is_librarys = not leak.project.definitions(read.attr.value)
            is_apt = receiver != "self" if own else is_librarys and last_name(read.value) in on_path
            is_line = isinstance(statement, cst.SimpleStatementLine)
            is_apt &= is_line and reset not in texts and not inside(statement, cst.Return)
            twins = [each for each in calls if each.deep_equals(read)]
            if is_apt and all(comes_again(leak, source, each) for each in twins):
                effect = f"`{read.attr.value}` then sees only what came since it was last called."
                edits = Edits(source).after(read, f"{reset}()")
                yield Patch("call_reset", f"Call `{reset}` after each reading.", effect, [edits])
                return


def reset_each_batch(leak: LeakContext) -> Iterator[Patch]:
    """Reset a TorchMetrics metric after each call, which keeps the batch for `compute`."""
    on_path = set(re.findall(r"\w+", leak.finding.holder or ""))
    is_apt = any(leak.files("torchmetrics")) and not leak.store
    computed = {last_name(part) for _, c in leak.calls_to("compute") for part in c.func.children}
    for source, call in leak.nodes(cst.Call) if is_apt else ():
        name, line = last_name(call), source.statement_of(call)
        is_line = isinstance(line, cst.SimpleStatementLine) and not inside(line, cst.Return)
        if name in on_path - computed and is_line and not leak.project.definitions(name):
            reset = f"{source.code(call.func)}.reset"
            effect = "Its `compute`, which your code does not call, would find nothing."
            edits = Edits(source).after(call, f"{reset}()")
            yield Patch("call_reset", f"Call `{reset}` after each batch.", effect, [edits])
            return


def start_afresh(leak: LeakContext) -> Iterator[Patch]:
    """Empty the holder in the class's method that starts or ends an episode or an epoch."""
    if not (found := _owner(leak)) or not leak.store or not is_read_only_in_rounds(leak):
        return
    source, owner, name = found
    methods, filler = _methods(owner), source.scope_of(leak.store.node)
    if not (constructor := methods.get("__init__")):
        return
    given = names_in(constructor.params) - {"self"}
    fresh = {
        _own_attribute(target): source.code(value)
        for target, value in _assignments(constructor)
        if isinstance(value, _MUTABLE) and not names_in(value) & given
    }
    # Lists that are filled side by side must stay in step.
    appended = [a.value for a in inside(filler, cst.Attribute) if a.attr.value == "append"]
    together = dict.fromkeys([name, *filter(None, map(_own_attribute, appended))])
    for title, method in methods.items() if name in fresh else ():
        first = _first_statement(method)
        is_apt = _STARTS_OR_ENDS_A_ROUND.match(title) and method is not filler
        if is_apt and first and not _empties(method, name):
            forgotten = [each for each in together if each in fresh and not _empties(method, each)]
            code = "\n".join(f"self.{each} = {fresh[each]}" for each in forgotten)
            if edits := at_end_of_block(Edits(source), first, name, code):
                effect = f"Code that reads `{name}` sees only what came since the last `{title}`."
                yield Patch("start_afresh", f"Start `{name}` afresh in `{title}`.", effect, [edits])
                return

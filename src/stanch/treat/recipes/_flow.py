"""Where a holder's value goes, judged by names alone, and so generously."""

import re
from collections.abc import Iterator

import libcst as cst

from stanch.treat.leak_context import LeakContext, Store
from stanch.treat.source import Source, inside, last_name, names_in

_DIFFERENTIATING = re.compile("backward|grad|optim|scaler|minimize")
# A trainer such as Lightning's differentiates what these return.
_GIVE_A_LOSS = {"training_step", "forward", "compute_loss"}
_LIBRARIES = {"torch", "np", "numpy", "F", "math"}  # their functions keep no argument
_READS_NO_ITEM = {"append", "appendleft", "clear"}

# A local goes with its function. Globals and attributes are not told apart.
Variable = tuple[cst.CSTNode | None, str]


class _Flows:
    """Which variables get a value from which, in one file."""

    def __init__(self, source: Source, functions: list[cst.FunctionDef]) -> None:
        self._source = source
        self._locals = {
            function: (source.assigned_in(function.body) | names_in(function.params))
            - {name for shared in inside(function, cst.Global) for name in names_in(shared)}
            for function in source.all(cst.FunctionDef)
        }
        self.edges = [*self._by_statements(), *self._by_calls(functions)]

    def variables(self, *nodes: cst.CSTNode) -> set[Variable]:
        names = [name for node in nodes for name in inside(node, cst.Name)]
        return {self._variable(name) for name in names if name.value != "self"}

    def _variable(self, name: cst.Name) -> Variable:
        above = self._source.parent(name)
        is_attribute = isinstance(above, cst.Attribute) and above.attr is name
        for scope in () if is_attribute else self._source.ancestors(name):
            if isinstance(scope, cst.FunctionDef) and name.value in self._locals[scope]:
                return scope, name.value
        return None, name.value

    def _by_statements(self) -> Iterator[tuple[set[Variable], set[Variable]]]:
        for node in self._source.all(cst.CSTNode):
            match node:
                case cst.Assign():
                    yield self.variables(node.value), self.variables(*node.targets)
                case cst.AugAssign() | cst.AnnAssign() | cst.NamedExpr() if node.value:
                    yield self.variables(node.value), self.variables(node.target)
                case cst.For() | cst.CompFor():
                    yield self.variables(node.iter), self.variables(node.target)
                case cst.Return() | cst.Yield() if node.value:
                    scope = self._source.scope_of(node)
                    if isinstance(scope, cst.FunctionDef):
                        yield self.variables(node.value), {(None, scope.name.value)}

    def _by_calls(
        self, functions: list[cst.FunctionDef]
    ) -> Iterator[tuple[set[Variable], set[Variable]]]:
        for call in self._source.all(cst.Call):
            given = self.variables(*call.args)
            for function in (f for f in functions if f.name.value == last_name(call)):
                yield given, {(function, name) for name in names_in(function.params)}
            if (
                isinstance(call.func, cst.Attribute)
                and last_name(call.func.value) not in _LIBRARIES
            ):
                yield given, self.variables(call.func.value)

    def differentiated(self) -> set[Variable]:
        found: set[Variable] = {(None, name) for name in _GIVE_A_LOSS}
        for call in self._source.all(cst.Call):
            if _DIFFERENTIATING.search(last_name(call)):
                receiver = [call.func.value] if isinstance(call.func, cst.Attribute) else []
                found |= self.variables(*receiver, *call.args)
        return found


def may_be_differentiated(leak: LeakContext, store: Store) -> bool:
    sources = dict.fromkeys([store.source, *leak.files_that_mention(leak.holder_name), *leak.files])
    functions = [function for source in sources for function in source.all(cst.FunctionDef)]
    flows = [_Flows(source, functions) for source in sources]
    names = {last_name(store.target), leak.holder_name}
    reached = {variable for variable in flows[0].variables(store.target) if variable[1] in names}
    reached |= {(scope, leak.holder_name) for scope in (None, *functions)}
    edges = [edge for flow in flows for edge in flow.edges]
    while more := {v for origins, targets in edges if origins & reached for v in targets} - reached:
        reached |= more
    return any(flow.differentiated() & reached for flow in flows)


def has_items_read(leak: LeakContext) -> bool:
    for source in leak.files_that_mention(leak.holder_name):
        for name in source.all(cst.Name):
            if name.value == leak.holder_name and _reads_items(source, name):
                return True
    return False


def _reads_items(source: Source, name: cst.Name) -> bool:
    use: cst.CSTNode = name
    if isinstance(above := source.parent(use), cst.Attribute) and above.attr is name:
        use = above
    match source.parent(use):
        case cst.AssignTarget():
            return False
        case cst.AnnAssign(target=target):
            return target is not use
        case cst.Attribute(attr=method):
            return method.value not in _READS_NO_ITEM
        case cst.Arg() as argument:
            return last_name(source.parent(argument)) != "len"
    return True

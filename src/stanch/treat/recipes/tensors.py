"""Store less of a tensor or an array: without its graph, as a number, or as a copy."""

import re
from collections.abc import Callable, Iterator

import libcst as cst

from stanch.treat.clearance import shapes
from stanch.treat.clearance.following import Follower
from stanch.treat.editing.patch import Edits, Patch
from stanch.treat.editing.source import Source, last_name, names_in
from stanch.treat.editing.stores import Store, stores_in
from stanch.treat.evidence.project import Use
from stanch.treat.leak_context import LeakContext

_CLASSES = {"Tensor": "torch", "ndarray": "numpy"}
_HELPERS = {"detach": "detached", "item": "as_number", "copy": "copied", "clone": "copied"}


class _Conversion:
    """Calls a method on what is stored, or on those of its parts that are of one class."""

    def __init__(self, leak: LeakContext, store: Store, kind: str, method: str) -> None:
        self.edits = Edits(store.source)
        # This is empty if the patch does more than call the method.
        self._converted: list[cst.BaseExpression] = []
        self._effect = f"A new container is stored, of what `{method}` gives for each part."
        self._leak, self._store, self._kind, self._method = leak, store, kind, method
        is_itself = leak.holder is not None and leak.holder.node.type == kind
        if store.replaces or (is_itself and isinstance(store.node, cst.AugAssign)):
            path = leak.holder.tree.lineage(leak.holder.node.key) if leak.holder else []
            self._in_variable(is_in_tuple=any(node.type == "tuple" for node in path[-2:-1]))
        elif store.is_many:
            if leak.item_type == kind:
                store.convert_each(self.edits, self._guarded)
        elif is_itself or leak.item_type in (kind, ""):
            self._convert(store.value)
        else:
            self._parts(leak.item_type)
            if not self.edits and leak.project.definitions(leak.item_type):
                self._fields(leak)

    def _guarded(self, code: str) -> str:
        """Return code that converts a value through a helper, which lets other types pass."""
        kind = f"{self.edits.module(_CLASSES[self._kind])}.{self._kind}"
        name = self.edits.unused(_HELPERS[self._method])
        body = f"return value.{self._method}() if isinstance(value, {kind}) else value"
        self.edits.opening.append(f"\n\ndef {name}(value):\n    {body}")
        return f"{name}({code})"

    def clearance(self, shape: Callable[[list[Use], Follower], str]) -> shapes.Clearance:
        if not self._converted:
            return shapes.Clearance(self._effect)
        return self._leak.clear(self._store.source, self._converted, shape)

    def _convert(self, value: cst.BaseExpression) -> None:
        """Convert a value, guarded unless its type is sure: a later phase may store another."""
        use, project = self._leak.use_of(self._store.source, value), self._leak.project
        if use and shapes.is_surely(project, use, "scalar"):
            return
        is_sure = use and shapes.is_surely(project, use, _CLASSES[self._kind])
        self.edits.rewrite(value, f"{{it}}.{self._method}()" if is_sure else self._guarded("{it}"))
        self._converted.append(value)

    def _in_variable(self, is_in_tuple: bool) -> None:
        store, name = self._store, self._store.source.code(self._store.target)
        is_unpacked = isinstance(store.source.parent(store.target), cst.Element)
        self._effect = f"Code that uses `{name}` gets what `{self._method}` gives for it."
        if is_in_tuple:  # An LSTM's state is such a tuple.
            parts = f"tuple({self._guarded('part')} for part in {name})"
            self.edits.after(store.node, f"if type({name}) is tuple:\n    {name} = {parts}")
        elif is_unpacked:
            self.edits.after(store.node, f"{name} = {self._guarded(name)}")
        else:
            self._convert(store.value)

    def _parts(self, holder: str) -> None:
        value = self._store.value
        if holder in ("dict", "list") and not isinstance(value, cst.BaseDict | cst.BaseList):
            self._effect = f"A copy of the {holder} is stored, which misses later changes to it."
        if (parts := _spelt_out(value, holder)) is not None:
            for part in parts:
                self._convert(part)
        elif holder == "dict":
            each = self._guarded("part")
            self.edits.rewrite(value, f"{{key: {each} for key, part in {{it}}.items()}}")
        elif holder in ("tuple", "list"):
            self.edits.rewrite(value, f"{holder}({self._guarded('part')} for part in {{it}})")

    def _fields(self, leak: LeakContext) -> None:
        """Convert the fields of a record of the job's own class that was made elsewhere."""
        labels = {field.label for field in leak.fields if field.type == self._kind}
        if names := sorted(label for label in labels if label.startswith(".")):
            lines = [f"item{name} = {self._guarded(f'item{name}')}" for name in names]
            convert = self.edits.copying_helper(f"unburdened_for_{leak.holder_name}", lines)
            self._store.convert_each(self.edits, convert)
            self._effect = f"A copy of the {leak.item_type} is stored, which misses later changes."


def _spelt_out(value: cst.BaseExpression, holder: str) -> list[cst.BaseExpression] | None:
    """Return the parts of a literal container, or of a record that is made on the spot."""
    if isinstance(value, cst.Call) and last_name(value) == holder not in ("tuple", "list"):
        is_plain, parts = not any(a.star for a in value.args), [a.value for a in value.args]
    elif isinstance(value, cst.Tuple | cst.List | cst.Dict):
        is_plain = all(isinstance(e, cst.Element | cst.DictElement) for e in value.elements)
        parts = [element.value for element in value.elements]
    else:
        return None
    return [part for part in parts if names_in(part)] if is_plain else None


def detach(leak: LeakContext) -> Iterator[Patch]:
    if leak.finding.cause != "autograd_retention" or not leak.store:
        return
    made = _Conversion(leak, leak.store, "Tensor", "detach")
    if not made.edits:
        return
    doubt, grounds = made.clearance(shapes.detached)
    yield Patch("detach", "Detach the tensor before it is kept.", doubt, [made.edits], grounds)


def _stored_values(leak: LeakContext) -> Iterator[tuple[Source, cst.BaseExpression]]:
    """Yield the values stored under the holder's name, or else those passed to its owner."""
    stores = [store for source in leak.files() for store in stores_in(source)]
    own = [each for each in stores if each.name == leak.holder_name and not each.replaces]
    on_path = set(re.findall(r"\w+", leak.finding.holder or ""))
    is_assigned = leak.store and not isinstance(leak.store.node, cst.Call)
    for source, line in () if own or is_assigned else leak.nodes(cst.Expr):
        call = line.value
        if isinstance(call, cst.Call) and not names_in(call.func).isdisjoint(on_path):
            yield from ((source, argument.value) for argument in call.args if not argument.star)
    yield from ((store.source, store.value) for store in [*own, leak.store] if store)


def detach_everywhere(leak: LeakContext) -> Iterator[Patch]:
    """Detach at every store, for a holder with several, with nested tensors, or in a library."""
    if leak.finding.cause != "autograd_retention" or not leak.holder:
        return
    values, store, all_edits = list(dict.fromkeys(_stored_values(leak))), leak.store, []
    is_plain = "Tensor" in (leak.holder.node.type, leak.item_type)
    if is_plain and store and not store.is_many and len(values) == 1:
        return  # `detach` does the same.
    for source, value in values:
        if names_in(value) and not isinstance(value, cst.BaseString | cst.GeneratorExp):
            edits = Edits(source)
            torch = edits.module("torch")
            each = f"lambda part: part.detach() if {torch}.is_tensor(part) else part"
            lines = [f"return {torch}.utils._pytree.tree_map({each}, item)"]
            all_edits.append(edits.rewrite(value, edits.helper("without_graphs", lines)("{it}")))
    if all_edits:
        summary = f"Detach every tensor on its way to `{leak.holder_name}`."
        effect = "No gradient flows back through what is kept, and containers are kept as copies."
        yield Patch("detach_all", summary, effect, all_edits)


def backward_without_graph(leak: LeakContext) -> Iterator[Patch]:
    """Turn off `create_graph`, with which each `.grad` keeps a graph back to the one before."""
    for source, call in leak.nodes(cst.Call) if leak.finding.cause == "autograd_retention" else ():
        if last_name(call) == "backward" and "create_graph" in names_in(call):
            edits = Edits(source).set_argument(call, "create_graph", False)
            effect = "A gradient can no longer be differentiated again."
            yield Patch("plain_backward", "Make the gradients without a graph.", effect, [edits])
            return


def take_item(leak: LeakContext) -> Iterator[Patch]:
    holder, store, cause = leak.holder, leak.store, leak.finding.cause
    is_record = leak.item_type in ("dict", "tuple") and cause == "autograd_retention"
    if not (store and holder and (leak.item_type == "Tensor" or is_record)) or store.replaces:
        return
    # A graph's bytes hide the size of its tensor. If the tensor is not one number, the trial fails.
    are_small = holder.last.size <= 4096 * holder.last.length
    is_apt = cause in ("fragmentation", "container_growth") and are_small
    made = _Conversion(leak, store, "Tensor", "item")
    if made.edits and (is_apt or cause == "autograd_retention"):
        doubt, grounds = made.clearance(shapes.as_numbers)
        yield Patch("item", "Keep the number, not the tensor.", doubt, [made.edits], grounds)


def update_without_grad(leak: LeakContext) -> Iterator[Patch]:
    """Put `no_grad` around an in-place update such as `copy_`, which extends a tensor's graph."""
    is_apt = leak.finding.cause == "autograd_retention" and not leak.store
    for source, line in leak.nodes(cst.SimpleStatementLine) if is_apt else ():
        match line.body:
            case [cst.Expr(value=cst.Call() as update)] if last_name(update).endswith("_"):
                edits = Edits(source)
                code = f"with {edits.module('torch')}.no_grad():\n    {source.code(update)}"
                edits.before(line, code).remove(line)
                effect = "No gradient flows back through that update."
                yield Patch("no_grad", "Make the update without a graph.", effect, [edits])
                return


def copy_view(leak: LeakContext) -> Iterator[Patch]:
    store = leak.store
    if leak.finding.cause != "view_pins_base" or not store or not leak.holder:
        return
    kinds = {node.type for node in leak.holder.tree.below(leak.holder.node.key)}
    # An array's base may be a tensor.
    is_tensor = "Tensor" in kinds and leak.item_type != "ndarray"
    kind, method = ("Tensor", "clone") if is_tensor else ("ndarray", "copy")
    if (made := _Conversion(leak, store, kind, method)).edits:
        doubt, grounds = made.clearance(shapes.copied)
        yield Patch("copy", "Keep a copy of the slice.", doubt, [made.edits], grounds)

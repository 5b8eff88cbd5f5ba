"""Store less of a tensor or an array: without its graph, as a number, or as a copy."""

from collections.abc import Iterator

import libcst as cst

from stanch.treat.evidence.gradients import where_gradient_may_flow
from stanch.treat.evidence.reading import reads_of
from stanch.treat.evidence.views import where_base_may_change
from stanch.treat.leak_context import LeakContext, Store
from stanch.treat.patch import Edits, Patch
from stanch.treat.recipes.runtime import mapping_large_blocks
from stanch.treat.source import inside, last_name, names_in

_CLASSES = {"Tensor": "torch", "ndarray": "numpy"}
_HELPERS = {"detach": "detached", "item": "as_number", "copy": "copied", "clone": "copied"}


class _Conversion:
    """Calls a method on what is stored, or on those of its parts that are of one class."""

    def __init__(self, leak: LeakContext, store: Store, kind: str, method: str) -> None:
        self.edits = Edits(store.source)
        self.effect: str | None = None
        self._store, self._kind, self._method = store, kind, method
        is_itself = leak.holder is not None and leak.holder.node.type == kind
        if store.replaces or (is_itself and isinstance(store.node, cst.AugAssign)):
            path = leak.holder.tree.lineage(leak.holder.node.key) if leak.holder else []
            self._in_variable(is_in_tuple=any(node.type == "tuple" for node in path[-2:-1]))
        elif store.is_many:
            if leak.item_type == kind:
                self.edits.rewrite(store.value, f"[{self._guarded('part')} for part in {{it}}]")
        elif is_itself or leak.item_type in (kind, ""):
            self._whole()
        else:
            self._parts(leak.item_type)
            if not self.edits and leak.project.definitions(leak.item_type):
                self._fields(leak)

    def _guarded(self, code: str) -> str:
        """Through a helper that lets other values pass."""
        kind = f"{self.edits.module(_CLASSES[self._kind])}.{self._kind}"
        name = self.edits.unused(_HELPERS[self._method])
        body = f"return value.{self._method}() if isinstance(value, {kind}) else value"
        self.edits.opening.append(f"\n\ndef {name}(value):\n    {body}")
        return f"{name}({code})"

    def _may_vary(self) -> bool:
        """Whether another caller or branch might store something else than the trial sees."""
        value = self._store.value
        function = self._store.source.scope_of(value)
        given = names_in(function.params) if isinstance(function, cst.FunctionDef) else set()
        return bool(inside(value, cst.IfExp) or names_in(value) & given - {"self"})

    def _in_variable(self, is_in_tuple: bool) -> None:
        store, name = self._store, self._store.source.code(self._store.target)
        is_unpacked = isinstance(store.source.parent(store.target), cst.Element)
        if is_in_tuple:  # as an LSTM's state is
            parts = f"tuple({self._guarded('part')} for part in {name})"
            self.edits.after(store.node, f"if type({name}) is tuple:\n    {name} = {parts}")
        elif is_unpacked:
            self.edits.after(store.node, f"{name} = {self._guarded(name)}")
        else:
            self._whole()

    def _whole(self) -> None:
        template = self._guarded("{it}") if self._may_vary() else f"{{it}}.{self._method}()"
        self.edits.rewrite(self._store.value, template)

    def _parts(self, holder: str) -> None:
        value = self._store.value
        if holder in ("dict", "list") and not isinstance(value, cst.BaseDict | cst.BaseList):
            self.effect = f"A copy of the {holder} is stored, which misses later changes to it."
        if (parts := _spelt_out(value, holder)) is not None:
            for part in parts:
                self.edits.rewrite(part, self._guarded("{it}"))
        elif holder == "dict":
            each = self._guarded("part")
            self.edits.rewrite(value, f"{{key: {each} for key, part in {{it}}.items()}}")
        elif holder in ("tuple", "list"):
            self.edits.rewrite(value, f"{holder}({self._guarded('part')} for part in {{it}})")

    def _fields(self, leak: LeakContext) -> None:
        """Of a record of the job's own, which was made elsewhere."""
        labels = {field.label for field in leak.fields if field.type == self._kind}
        if names := sorted(label for label in labels if label.startswith(".")):
            lines = [f"item{name} = {self._guarded(f'item{name}')}" for name in names]
            self.edits.pass_a_copy(self._store.value, "unburdened", lines)
            self.effect = f"A copy of the {leak.item_type} is stored, which misses later changes."


def _spelt_out(value: cst.BaseExpression, holder: str) -> list[cst.BaseExpression] | None:
    """The parts of a display or of a record that is made on the spot."""
    if isinstance(value, cst.Call) and last_name(value) == holder not in ("tuple", "list"):
        is_plain, parts = not any(a.star for a in value.args), [a.value for a in value.args]
    elif isinstance(value, cst.Tuple | cst.List | cst.Dict):
        is_plain = all(isinstance(e, cst.Element | cst.DictElement) for e in value.elements)
        parts = [element.value for element in value.elements]
    else:
        return None
    return [part for part in parts if names_in(part)] if is_plain else None


def _gradient_doubt(leak: LeakContext, store: Store) -> str | None:
    value = leak.use_of(store.source, store.value)
    place = where_gradient_may_flow(leak.project, value) if value else leak.unread_code
    return place and f"`{leak.holder_name}` reaches {place}, where a gradient may be taken of it."


def _first_read(leak: LeakContext, store: Store) -> str | None:
    holder = leak.use_of(store.source, store.target)
    if holder is None:
        return leak.unread_code
    return next((read.place for read in reads_of(leak.project, holder)), None)


def detach(leak: LeakContext) -> Iterator[Patch]:
    if leak.finding.cause != "autograd_retention" or not leak.store:
        return
    made = _Conversion(leak, leak.store, "Tensor", "detach")
    if made.edits:
        effect = _gradient_doubt(leak, leak.store) or made.effect
        yield Patch("detach", "Detach the tensor before it is kept.", effect, [made.edits])
    # Small tensors that stay can keep the holes of large ones from being used again.
    if made.edits and leak.item_type == "Tensor" and _first_read(leak, leak.store):
        summary = "Detach the tensor, and have malloc map large blocks apart from its heap."
        yield Patch(
            "detach", summary, effect, [made.edits, mapping_large_blocks(leak.store.source)]
        )


def take_item(leak: LeakContext) -> Iterator[Patch]:
    holder, store, cause = leak.holder, leak.store, leak.finding.cause
    if not (store and holder and leak.item_type == "Tensor") or store.replaces:
        return
    # A graph's weight hides the size of its tensor. If that is no number, the trial fails.
    are_small = holder.last.size <= 4096 * holder.last.length
    is_apt = cause in ("fragmentation", "container_growth") and are_small
    edits = _Conversion(leak, store, "Tensor", "item").edits
    if edits and (is_apt or cause == "autograd_retention"):
        place = _first_read(leak, store)
        effect = place and f"{place} gets numbers from `{leak.holder_name}` in place of tensors."
        if effect and cause == "autograd_retention":
            effect = _gradient_doubt(leak, store) or effect
        yield Patch("item", "Keep the number, not the tensor.", effect, [edits])


def copy_view(leak: LeakContext) -> Iterator[Patch]:
    store = leak.store
    if leak.finding.cause != "view_pins_base" or not store or not leak.holder:
        return
    kinds = {node.type for node in leak.holder.tree.below(leak.holder.node.key)}
    is_tensor = "Tensor" in kinds and leak.item_type != "ndarray"  # an array's base may be one
    kind, method = ("Tensor", "clone") if is_tensor else ("ndarray", "copy")
    if (made := _Conversion(leak, store, kind, method)).edits:
        value = leak.use_of(store.source, store.value)
        place = where_base_may_change(leak.project, value) if value else leak.unread_code
        if place and _first_read(leak, store):
            made.effect = f"The base may be written later, which a copy would miss: see {place}."
        yield Patch("copy", "Keep a copy of the slice.", made.effect, [made.edits])

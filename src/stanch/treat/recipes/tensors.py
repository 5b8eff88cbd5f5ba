"""Store less of a tensor or an array: without its graph, as a number, or as a copy."""

from collections.abc import Iterator

import libcst as cst

from stanch.treat.lead import Lead, Store
from stanch.treat.patch import Edits, Patch
from stanch.treat.recipes._flow import has_items_read, may_be_differentiated
from stanch.treat.source import inside, last_name, names_in

_CLASSES = {"Tensor": "torch", "ndarray": "numpy"}


class _Conversion:
    """Calls a method on what is stored, or on those of its parts that are of one class."""

    def __init__(self, lead: Lead, store: Store, kind: str, method: str) -> None:
        self.edits = Edits(store.source)
        self.effect: str | None = None
        self._store, self._kind, self._method = store, kind, method
        is_itself = lead.holder is not None and lead.holder.node.type == kind
        if store.replaces or (is_itself and isinstance(store.node, cst.AugAssign)):
            self._in_variable(is_in_tuple=(lead.finding.holder or "").endswith("]"))
        elif store.is_many:
            if lead.item_type == kind:
                self.edits.rewrite(store.value, f"[{self._guarded('part')} for part in {{it}}]")
        elif is_itself or lead.item_type in (kind, ""):
            self._whole()
        else:
            self._parts(lead.item_type)

    def _test(self, name: str) -> str:
        return f"isinstance({name}, {self.edits.module(_CLASSES[self._kind])}.{self._kind})"

    def _guarded(self, name: str) -> str:
        return f"{name}.{self._method}() if {self._test(name)} else {name}"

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
        elif is_unpacked or self._may_vary():
            code = f"if {self._test(name)}:\n    {name} = {name}.{self._method}()"
            self.edits.after(store.node, code)
        else:
            self._whole()

    def _whole(self) -> None:
        source, value = self._store.source, self._store.value
        if not self._may_vary():
            self.edits.rewrite(value, f"{{it}}.{self._method}()")
        elif isinstance(value, cst.Name):
            self.edits.rewrite(value, self._guarded(value.value))
        elif source.runs_with_statement(value):
            name = self.edits.unused("kept")
            self.edits.before(value, f"{name} = {source.code(value)}")
            self.edits.rewrite(value, self._guarded(name))
        else:
            self.edits.rewrite(value, f"[{self._guarded('part')} for part in [{{it}}]][0]")

    def _parts(self, holder: str) -> None:
        value, each = self._store.value, self._guarded("part")
        if holder in ("dict", "list") and not isinstance(value, cst.BaseDict | cst.BaseList):
            self.effect = f"A copy of the {holder} is stored, which misses later changes to it."
        if holder == "dict":
            self.edits.rewrite(value, f"{{key: {each} for key, part in {{it}}.items()}}")
        elif holder in ("tuple", "list"):
            self.edits.rewrite(value, f"{holder}({each} for part in {{it}})")
        elif isinstance(value, cst.Call) and last_name(value) == holder:
            for part in (argument.value for argument in value.args if not argument.star):
                if not inside(part, cst.Call):  # or it would be called twice
                    code = self._store.source.code(part)
                    self.edits.rewrite(
                        part, self._guarded(code if code.isidentifier() else f"({code})")
                    )
                else:
                    self.edits.rewrite(part, f"[{each} for part in [{{it}}]][0]")


def detach(lead: Lead) -> Iterator[Patch]:
    if lead.finding.cause != "autograd_retention" or not lead.store:
        return
    made = _Conversion(lead, lead.store, "Tensor", "detach")
    if may_be_differentiated(lead):
        made.effect = f"Gradients may flow through `{lead.holder_name}`, and would stop there."
    if made.edits:
        yield Patch("detach", "Detach the tensor before it is kept.", made.effect, [made.edits])


def take_item(lead: Lead) -> Iterator[Patch]:
    is_apt = lead.finding.cause in ("fragmentation", "container_growth")
    if not (is_apt and lead.store and lead.holder and lead.item_type == "Tensor"):
        return
    if lead.holder.last.size > 4096 * lead.holder.last.length:
        return  # too large to be single numbers
    edits = _Conversion(lead, lead.store, "Tensor", "item").edits
    effect = f"Code that reads `{lead.holder_name}` gets numbers in place of tensors."
    summary = "Keep the number, not the tensor."
    if edits:
        yield Patch("item", summary, effect if has_items_read(lead) else None, [edits])


def copy_view(lead: Lead) -> Iterator[Patch]:
    if lead.finding.cause != "view_pins_base" or not lead.store or not lead.holder:
        return
    kinds = {node.type for node in lead.holder.census.below(lead.holder.node.key)}
    kind, method = ("Tensor", "clone") if "Tensor" in kinds else ("ndarray", "copy")
    if (made := _Conversion(lead, lead.store, kind, method)).edits:
        summary = "Keep a copy of the slice. This assumes that nothing writes to its base later."
        yield Patch("copy", summary, made.effect, [made.edits])

"""Store less of a tensor or an array: without its graph, as a number, or as a copy."""

from collections.abc import Iterator

import libcst as cst

from stanch.treat.lead import Lead, Store
from stanch.treat.patch import Edits, Patch
from stanch.treat.recipes._flow import has_items_read, may_be_differentiated
from stanch.treat.source import inside, names_in

_CLASSES = {"Tensor": "torch", "ndarray": "numpy"}


def _may_vary(store: Store, value: cst.BaseExpression) -> bool:
    """Whether another caller or branch might store something else than the trial sees."""
    function = store.source.scope_of(value)
    given = names_in(function.params) if isinstance(function, cst.FunctionDef) else set()
    return bool(inside(value, cst.IfExp) or names_in(value) & given - {"self"})


def _calling(lead: Lead, store: Store, kind: str, method: str) -> Edits:
    """Calls the method on what is stored, or on those of its parts that are of that kind."""
    edits, value = Edits(store.source), store.value
    if isinstance(store.node, cst.AugAssign) and isinstance(value, cst.List) and value.elements:
        value = value.elements[0].value

    def test(name: str) -> str:
        return f"isinstance({name}, {edits.module(_CLASSES[kind])}.{kind})"

    def guarded(name: str) -> str:
        return f"{name}.{method}() if {test(name)} else {name}"

    is_collection = lead.holder is not None and lead.holder.node.type != kind
    if not is_collection or lead.item_type in (kind, ""):
        if not _may_vary(store, value):
            return edits.rewrite(value, f"{{it}}.{method}()")
        if isinstance(value, cst.Name):
            return edits.rewrite(value, guarded(value.value))
        if not is_collection:
            name = store.source.code(store.target)
            return edits.after(store.node, f"if {test(name)}:\n    {name} = {name}.{method}()")
        if store.source.is_alone(store.node):
            name, code = edits.unused("kept"), store.source.code(value)
            edits.before(store.node, f"{name} = ({code})" if "\n" in code else f"{name} = {code}")
            edits.rewrite(value, guarded(name))
        return edits
    if lead.item_type == "dict":
        template = f"{{key: {guarded('part')} for key, part in {{it}}.items()}}"
        return edits.rewrite(value, template)
    if lead.item_type in ("tuple", "list"):
        return edits.rewrite(value, f"{lead.item_type}({guarded('part')} for part in {{it}})")
    for argument in value.args if isinstance(value, cst.Call) else ():
        if isinstance(argument.value, cst.Name | cst.Attribute) and not argument.star:
            edits.rewrite(argument.value, guarded(store.source.code(argument.value)))
    return edits


def detach(lead: Lead) -> Iterator[Patch]:
    if lead.finding.cause != "autograd_retention" or not lead.store:
        return
    edits = _calling(lead, lead.store, "Tensor", "detach")
    effect = f"Gradients may flow through `{lead.holder_name}`, and would stop there."
    if edits:
        summary = "Detach the tensor before it is kept."
        yield Patch("detach", summary, effect if may_be_differentiated(lead) else None, [edits])


def take_item(lead: Lead) -> Iterator[Patch]:
    is_apt = lead.finding.cause in ("fragmentation", "container_growth")
    if not (is_apt and lead.store and lead.holder and lead.item_type == "Tensor"):
        return
    if lead.holder.last.size > 4096 * lead.holder.last.length:
        return  # too large to be single numbers
    edits = _calling(lead, lead.store, "Tensor", "item")
    effect = f"Code that reads `{lead.holder_name}` gets numbers in place of tensors."
    summary = "Keep the number, not the tensor."
    if edits:
        yield Patch("item", summary, effect if has_items_read(lead) else None, [edits])


def copy_view(lead: Lead) -> Iterator[Patch]:
    if lead.finding.cause != "view_pins_base" or not lead.store or not lead.holder:
        return
    kinds = {node.type for node in lead.holder.census.below(lead.holder.node.key)}
    kind, method = ("Tensor", "clone") if "Tensor" in kinds else ("ndarray", "copy")
    if edits := _calling(lead, lead.store, kind, method):
        summary = "Keep a copy of the slice. This assumes that nothing writes to its base later."
        yield Patch("copy", summary, None, [edits])

"""Drop what the job's code cannot get at any more: old items, all but the best, unread fields."""

from collections.abc import Iterator

import libcst as cst

from stanch.treat.evidence.project import Use
from stanch.treat.evidence.reach import (
    choice_in,
    is_field_read,
    reach_of,
    takes_items_apart,
    where_changed_by_place,
    where_objects_are_saved,
    where_seen_unnamed,
)
from stanch.treat.evidence.reading import names_of, reads_of
from stanch.treat.leak_context import LeakContext, Store
from stanch.treat.patch import Edits, Patch
from stanch.treat.recipes.runtime import finalizer_doubt
from stanch.treat.source import inside, last_name

_JOINING = ("cat", "concat", "concatenate", "vstack", "append")
_MERE_DATA = {"list", "tuple", "dict", "OrderedDict", "set", "str", "bytes", "bytearray", "int"}
_MERE_DATA |= {"float", "float32", "float64", "ndarray", "Tensor", "EagerTensor", "ArrayImpl"}
_HEAVY_FIELD = 0.03  # of the holder


def _filled(leak: LeakContext) -> tuple[Store, Use] | None:
    store = leak.store if leak.finding.cause == "container_growth" and leak.holder else None
    if store is None or inside(store.target, cst.Call):
        return None
    container = leak.use_of(store.source, store.target)
    return (store, container) if container else None


def _patch(leak: LeakContext, name: str, summary: str, doubt: str | None, edits: Edits) -> Patch:
    """With the doubts that any dropping of items raises."""
    filled = _filled(leak)
    assert leak.holder and filled
    kinds = {node.type for node in leak.holder.tree.below(leak.holder.node.key)} - _MERE_DATA
    if kinds and not doubt:
        doubt = f"Something may depend on each {min(kinds)} being kept alive."
    if not doubt and (place := where_changed_by_place(leak.project, filled[1])):
        doubt = f"{place} goes by the places of items in `{leak.holder_name}`."
    if not doubt and (place := where_seen_unnamed(leak.project, filled[1])):
        doubt = f"Through {place}, `{leak.holder_name}` may be read or saved with its object."
    names = {variable.name for variable in names_of(leak.project, filled[1])}
    return Patch(name, summary, doubt or finalizer_doubt(leak), [edits], shortens=names)


def _joins_at_front(store: Store) -> bool | None:
    """For `x = cat([new, x])`. None unless it joins something to `x` along its first axis."""
    call = store.value
    if not isinstance(call, cst.Call) or last_name(call.func) not in _JOINING or not call.args:
        return None
    first = call.args[0].value
    is_listed = isinstance(first, cst.List | cst.Tuple)
    parts = first.elements if isinstance(first, cst.List | cst.Tuple) else call.args[:2]
    if any(store.source.code(a.value) != "0" for a in call.args[1 if is_listed else 2 :]):
        return None
    own = [part.value.deep_equals(store.target) for part in parts]
    return own[-1] if sum(own) == 1 and (own[0] or own[-1]) else None


def keep_what_is_read(leak: LeakContext) -> Iterator[Patch]:
    if not (filled := _filled(leak)) or not leak.holder:
        return
    store, container = filled
    reads = reads_of(leak.project, container, with_counts=True)
    at_front = _joins_at_front(store) if store.replaces else False
    if store.replaces:
        statement = container.code.parent(container.node)
        reads = [r for r in reads if not r.use or statement not in r.use.code.ancestors(r.use.node)]
    elif leak.holder.node.type != "list" or last_name(store.node) not in ("append", "extend"):
        return
    counts = [read.place for read in reads if read.is_count]
    items = [read for read in reads if not read.is_count]
    if at_front is None or not (reach := reach_of(leak.project, container, items, at_front)):
        return
    edits, name, count = Edits(store.source), store.source.code(store.target), reach.depth
    if store.replaces:
        edits.rewrite(store.value, f"{{it}}[:{count}]" if at_front else f"{{it}}[-{count}:]")
    else:
        edits.after(store.node, f"del {name}[:-{count}]")
    doubt = f"{counts[0]} gets a length that stops at {count}." if counts else None
    doubt = doubt or (None if reach.is_fixed else f"If `{count}` rises, the items are gone.")
    summary = f"Keep only as much of `{leak.holder_name}` as is ever read."
    yield _patch(leak, "keep_read", summary, doubt, edits)


def keep_best(leak: LeakContext) -> Iterator[Patch]:
    if not (filled := _filled(leak)) or not leak.holder or filled[0].replaces:
        return
    store, container = filled
    reads = reads_of(leak.project, container, with_counts=True)
    choices = {choice_in(read, container) for read in reads if read.is_whole}
    if len(choices) != 1 or not (choice := choices.pop()):
        return
    edits, name = Edits(store.source), store.source.code(store.target)
    chosen = f"{choice.function}({name}{choice.view}{choice.options}){choice.part}"
    if leak.holder.node.type == "list" and not choice.view:
        edits.after(store.node, f"{name}[:] = {chosen if choice.part else f'[{chosen}]'}")
    elif leak.holder.node.type == "dict" and not choice.part:
        best, key = edits.unused("winner"), edits.unused("loser")
        is_loser = {"": f"{key} != {best}", ".items()": f"{key} != {best}[0]"}
        test = is_loser.get(choice.view, f"{name}[{key}] is not {best}")
        loop = f"for {key} in list({name}):\n    if {test}:\n        del {name}[{key}]"
        edits.after(store.node, f"{best} = {chosen}\n{loop}")
    else:
        return
    others = [read.place for read in reads if not read.is_whole]
    doubt = f"{others[0]} finds only the best in `{leak.holder_name}`." if others else None
    if not doubt and not isinstance(store.value, cst.Dict | cst.Tuple):
        doubt = "An item whose score changes after it is kept may be gone by then."
    if not doubt and leak.holder.node.type == "dict":
        doubt = "If the best one's key is used again, the second best is gone."
    yield _patch(leak, "keep_best", f"Keep only the best in `{leak.holder_name}`.", doubt, edits)


def drop_fields(leak: LeakContext) -> Iterator[Patch]:
    if not (filled := _filled(leak)) or not leak.holder:
        return
    (store, container), tree, key = filled, leak.holder.tree, leak.holder.node.key
    reads = reads_of(leak.project, container)
    if store.replaces or store.is_many or not reads or not all(map(takes_items_apart, reads)):
        return
    if leak.item_type != "dict" and not leak.project.definitions(leak.item_type):
        return  # a library reads its own objects' fields
    least = _HEAVY_FIELD * tree.walked_bytes(key)
    labels = {f.label for f in leak.fields if tree.walked_bytes(f.key) > least}
    itself = store.source.code(store.value)
    names = sorted(
        label.strip(".[]'")
        for label in labels
        if label.startswith(("['", ".")) and not is_field_read(leak.project, label, itself)
    )
    if not names:
        return
    edits = Edits(store.source)
    if leak.item_type == "dict":
        test = f"key != {names[0]!r}" if len(names) == 1 else f"key not in {tuple(names)!r}"
        edits.rewrite(store.value, f"{{key: part for key, part in {{it}}.items() if {test}}}")
    else:
        edits.pass_a_copy(store.value, "lightened", [f"item.{name} = None" for name in names])
    listed = " and ".join(f"`{name}`" for name in names)
    effect = f"A copy of each item is kept, without {listed}, which no code reads by name."
    if place := where_objects_are_saved(leak.project):
        effect += f" But {place} may save an item whole."
    yield Patch("drop_field", f"Leave {listed} out of `{leak.holder_name}`.", effect, [edits])

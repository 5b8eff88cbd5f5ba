"""Drop what the job's code cannot get at any more: old items, all but the best, unread fields."""

from collections.abc import Iterator
from functools import partial

import libcst as cst

from stanch.treat.clearance import shapes
from stanch.treat.evidence.project import Use
from stanch.treat.evidence.reach import (
    attributes_read,
    choice_in,
    is_field_read,
    reach_of,
    takes_items_apart,
)
from stanch.treat.evidence.reading import names_of, reads_of
from stanch.treat.leak_context import LeakContext, Store
from stanch.treat.patch import Edits, Patch
from stanch.treat.source import inside, last_name

_JOINING = ("cat", "concat", "concatenate", "vstack", "append")
_HEAVY_FIELD = 0.03  # of the holder


def _filled(leak: LeakContext) -> tuple[Store, Use] | None:
    """Whatever makes its items heavy, fewer of them weigh less."""
    if (store := leak.store) is None or leak.holder is None or inside(store.target, cst.Call):
        return None
    container = leak.use_of(store.source, store.target)
    return (store, container) if container else None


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
    reads = reads_of(leak.project, container)
    at_front = _joins_at_front(store) if store.replaces else False
    if store.replaces:
        statement = container.code.parent(container.node)
        reads = [r for r in reads if not r.use or statement not in r.use.code.ancestors(r.use.node)]
    elif leak.container_type not in ("list", "deque") or not _adds_at_end(store):
        return
    if at_front is None or not (count := reach_of(container, reads, at_front)):
        return
    edits, name = Edits(store.source), store.source.code(store.target)
    clearance = shapes.Clearance(f"Code that takes the size of `{name}` finds it stop at {count}.")
    if store.replaces:
        edits.rewrite(store.value, f"{{it}}[:{count}]" if at_front else f"{{it}}[-{count}:]")
    elif leak.container_type == "deque":
        edits.after(store.node, f"while len({name}) > {count}:\n    {name}.popleft()")
    else:
        edits.after(store.node, f"del {name}[:-{count}]")
        clearance = leak.clear(store.source, [store.target], partial(shapes.trimmed, count))
    summary = f"Keep only as much of `{leak.holder_name}` as is ever read."
    names = {variable.name for variable in names_of(leak.project, container)}
    yield Patch("keep_read", summary, clearance.doubt, [edits], clearance.grounds, names)


def _adds_at_end(store: Store) -> bool:
    return isinstance(store.node, cst.AugAssign) or last_name(store.node) in ("append", "extend")


def keep_best(leak: LeakContext) -> Iterator[Patch]:
    if not (filled := _filled(leak)) or not leak.holder or filled[0].replaces:
        return
    store, container = filled
    reads = reads_of(leak.project, container)
    choices = {choice_in(read, container) for read in reads if read.is_whole}
    if len(choices) != 1 or not (choice := choices.pop()):
        return
    edits, name = Edits(store.source), store.source.code(store.target)
    chosen = f"{choice.function}({name}{choice.view}{choice.options}){choice.part}"
    if leak.container_type == "list" and not choice.view:
        edits.after(store.node, f"{name}[:] = {chosen if choice.part else f'[{chosen}]'}")
    elif leak.container_type == "dict" and not choice.part:
        best, key = edits.unused("winner"), edits.unused("loser")
        is_loser = {"": f"{key} != {best}", ".items()": f"{key} != {best}[0]"}
        test = is_loser.get(choice.view, f"{name}[{key}] is not {best}")
        loop = f"for {key} in list({name}):\n    if {test}:\n        del {name}[{key}]"
        edits.after(store.node, f"{best} = {chosen}\n{loop}")
    else:
        return
    effect = (
        "An item is judged when it is kept. If its score changes later, it may be gone by then."
    )
    if others := [read.place for read in reads if not read.is_whole]:
        effect = f"{others[0]} finds only the best in `{leak.holder_name}`."
    yield Patch("keep_best", f"Keep only the best in `{leak.holder_name}`.", effect, [edits])


def drop_fields(leak: LeakContext) -> Iterator[Patch]:
    if not (filled := _filled(leak)) or not leak.holder:
        return
    (store, container), tree, key = filled, leak.holder.tree, leak.holder.node.key
    reads = reads_of(leak.project, container)
    if store.replaces or store.is_many or not reads or not all(map(takes_items_apart, reads)):
        return
    is_own = leak.item_type == "dict" or leak.project.definitions(leak.item_type)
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
    if not is_own:  # a library's object may keep a field in more than one place
        if not (kept := attributes_read(reads)) or not {*kept}.isdisjoint(names):
            return
        fields = ", ".join(f"{name}=item.{name}" for name in kept)
        lines = [f"return {edits.module('types')}.SimpleNamespace({fields})"]
        edits.pass_through(store.value, "lightened", lines)
    elif leak.item_type == "dict":
        test = f"key != {names[0]!r}" if len(names) == 1 else f"key not in {tuple(names)!r}"
        edits.rewrite(store.value, f"{{key: part for key, part in {{it}}.items() if {test}}}")
    else:
        edits.pass_a_copy(store.value, "lightened", [f"item.{name} = None" for name in names])
    listed = " and ".join(f"`{name}`" for name in names)
    effect = f"A copy of each item is kept, without {listed}, which no code reads by name."
    effect += " An item that is saved whole lacks it too."
    yield Patch("drop_field", f"Leave {listed} out of `{leak.holder_name}`.", effect, [edits])

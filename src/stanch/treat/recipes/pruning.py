"""Drop what the job's code cannot get at any more: old items and unread fields."""

from collections.abc import Iterator
from functools import partial

import libcst as cst

from stanch.treat.clearance import shapes
from stanch.treat.editing.patch import Edits, Patch
from stanch.treat.editing.source import last_name
from stanch.treat.editing.stores import Store
from stanch.treat.evidence.reach import (
    attributes_read,
    choice_in,
    is_field_read,
    keys_back,
    reach_of,
    takes_items_apart,
)
from stanch.treat.evidence.reading import names_of, reads_of
from stanch.treat.leak_context import LeakContext

_JOINING = ("cat", "concat", "concatenate", "vstack", "append")
_HEAVY_FIELD = 0.03  # A field is heavy above this share of the holder's bytes.


def joins_at_front(store: Store) -> bool | None:
    """Return True for `x = cat([new, x])`, False for `cat([x, new])`, and otherwise None."""
    # Only a join along the first axis counts.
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
    if not (filled := leak.filled):
        return
    store, container = filled
    reads = reads_of(leak.project, container)
    at_front = joins_at_front(store) if store.replaces else False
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


def keep_latest_keys(leak: LeakContext) -> Iterator[Patch]:
    """Drop the old keys of a dict by step or episode that is read only at its latest keys."""
    if not leak.filled or not leak.containers[-1].type.lower().endswith("dict"):
        return
    store, target = leak.filled[0], leak.containers[-1].target
    container = leak.use_of(store.source, target)
    if container and (count := keys_back(container, reads_of(leak.project, container))):
        name = store.source.code(target)
        code = f"while len({name}) > {count}:\n    del {name}[next(iter({name}))]"
        summary = f"Keep only as much of `{leak.holder_name}` as is ever read."
        effect = f"If the count goes back, `{name}` no longer has what was kept under it."
        yield Patch("keep_read", summary, effect, [Edits(store.source).after(store.node, code)])


def _adds_at_end(store: Store) -> bool:
    return isinstance(store.node, cst.AugAssign) or last_name(store.node) in ("append", "extend")


def _name_of(field: str) -> str:
    return field.strip(".[]'")


def _heavy_fields(leak: LeakContext) -> list[str]:
    """Return the labels of the items' heavy fields, each as `['name']` or `.name`."""
    assert leak.holder
    tree = leak.holder.tree
    least = _HEAVY_FIELD * tree.walked_bytes(leak.holder.node.key)
    labels = {field.label for field in leak.fields if tree.walked_bytes(field.key) > least}
    return sorted(label for label in labels if label.startswith(("['", ".")))


def drop_fields(leak: LeakContext) -> Iterator[Patch]:
    if not (filled := leak.filled):
        return
    store, container = filled
    reads = reads_of(leak.project, container)
    if store.replaces or not reads or not all(map(takes_items_apart, reads)):
        return
    is_own = leak.item_type == "dict" or leak.project.definitions(leak.item_type)
    itself = store.source.code(store.value)
    labels = [each for each in _heavy_fields(leak) if not is_field_read(leak.project, each, itself)]
    if not (names := [_name_of(label) for label in labels]):
        return
    edits, helper = Edits(store.source), f"lightened_for_{leak.holder_name}"
    if not is_own:  # A library's object may keep a field in more than one place.
        if not (kept := attributes_read(reads)) or not {*kept}.isdisjoint(names):
            return
        fields = ", ".join(f"{name}=item.{name}" for name in kept)
        lines = [f"return {edits.module('types')}.SimpleNamespace({fields})"]
        convert = edits.helper(helper, lines)
    elif leak.item_type == "dict":
        test = f"key != {names[0]!r}" if len(names) == 1 else f"key not in {tuple(names)!r}"
        convert = f"{{{{key: part for key, part in {{}}.items() if {test}}}}}".format
    else:
        convert = edits.copying_helper(helper, [f"item.{name} = None" for name in names])
    store.convert_each(edits, convert)
    listed = " and ".join(f"`{name}`" for name in names)
    effect = f"A copy of each item is kept, without {listed}, which no code reads by name."
    effect += " An item that is saved whole lacks it too."
    yield Patch("drop_field", f"Leave {listed} out of `{leak.holder_name}`.", effect, [edits])


def drop_fields_of_losers(leak: LeakContext) -> Iterator[Patch]:
    """Keep heavy fields only in the best record, if the others are read only for a score."""
    if not (filled := leak.filled) or leak.container_type != "list":
        return
    store, container = filled
    reads = reads_of(leak.project, container)
    choices = {choice_in(read, container) for read in reads}
    if len(choices) != 2 or None not in choices or not all(map(takes_items_apart, reads)):
        return
    [choice] = filter(None, choices)
    others = [read.use for read in reads if read.use and not choice_in(read, container)]
    found = filter(None, map(leak.statement_at, others))
    words = " ".join([choice.options, *(source.code(statement) for source, statement in found)])
    labels = [each for each in _heavy_fields(leak) if _name_of(each) not in words]
    if labels and not choice.part:
        edits, name = Edits(store.source), store.source.code(store.target)
        best, item = edits.unused("winner"), edits.unused("loser")
        lines = [f"{best} = {choice.among(name)}", f"for {item} in {name}:"]
        lines += [f"    if {item} is not {best}:", *(f"        {item}{x} = None" for x in labels)]
        edits.before(store.node, "\n    ".join([f"if {name}:", *lines]))
        listed = " and ".join(f"`{name}`" for name in map(_name_of, labels))
        effect = f"Code that takes {listed} from any item but the best or the newest finds None."
        yield Patch("drop_field", f"Keep {listed} only for the best item.", effect, [edits])

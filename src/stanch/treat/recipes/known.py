"""Apply what the diagnosis has found to help: a catalogue's workaround, or a fresh owner."""

from collections.abc import Iterator

import libcst as cst

from stanch.diagnose.catalogue import Workaround, entries
from stanch.treat.editing.patch import Edits, Patch
from stanch.treat.editing.source import inside, last_name
from stanch.treat.leak_context import LeakContext

_UNPROVED = "It is a workaround from a public thread, which your code was not checked against."


def _renamed(old: str, new: str, edits: Edits, statement: cst.CSTNode) -> None:
    for node in inside(statement, cst.Attribute):
        if node.attr.value == old:
            edits.change(node, lambda each: each.with_changes(attr=cst.Name(new)))


def _at_the_call(leak: LeakContext, workaround: Workaround) -> Iterator[Edits]:
    for source, call in leak.nodes(cst.Call):
        if last_name(call) == workaround.call:
            edits = Edits(source)
            if workaround.rename_to:
                _renamed(workaround.call, workaround.rename_to, edits, call.func)
            for keyword, value in workaround.arguments.items():
                edits.set_argument(call, keyword, value)
            yield edits


def _as_a_statement(leak: LeakContext, workaround: Workaround) -> Iterator[Edits]:
    first = next(leak.nodes(cst.SimpleStatementLine), None)
    where = next(iter(leak.rounds), None) if workaround.when == "every second" else first
    if where is None:
        return
    edits = Edits(where[0])
    module = edits.module(workaround.module) if workaround.module else ""
    code = workaround.statement.replace("{module}", module)
    if workaround.when == "at the start":
        edits.opening.append(code)
    elif workaround.when == "every second":
        edits.every(1, leak.rounds[0][1], code, "clearing")
    else:
        edits.after(where[1], code)
    yield edits


def work_around(leak: LeakContext) -> Iterator[Patch]:
    ids = {known.id for known in leak.finding.known}
    for entry in entries():
        if entry.id in ids and (workaround := entry.workaround):
            make = _at_the_call if workaround.call else _as_a_statement
            if edits := next(filter(None, make(leak, workaround)), None):
                yield Patch(entry.id, workaround.summary, workaround.effect or _UNPROVED, [edits])


def renew_owner(leak: LeakContext) -> Iterator[Patch]:
    """Remake the owner of native memory by repeating its assignment, if that has no arguments."""
    owners = leak.snapshot.owners if leak.snapshot and leak.finding.cause == "native_leak" else []
    names = {owner.expression for owner in owners if f"`{owner.expression}`" in leak.finding.advice}
    for source, line in leak.nodes(cst.SimpleStatementLine, leak.blamed[:1]):
        for made in source.all(cst.Assign):
            name, call = source.code(made.targets[0].target), made.value
            is_apt = isinstance(call, cst.Call) and not call.args and name.startswith("self.")
            if is_apt and name in names:
                effect = f"Whatever `{name}` had gathered before this line is gone."
                edits = Edits(source).before(line, source.code(made))
                yield Patch("renew_owner", f"Make a new `{name}` each time.", effect, [edits])
                return

"""Keep only the best items, where the job's code uses no others."""

import ast
from collections.abc import Iterator

from stanch.treat.editing.patch import Edits, Patch
from stanch.treat.evidence.reach import best_index, choice_in, reach_of
from stanch.treat.evidence.reading import reads_of
from stanch.treat.leak_context import LeakContext

_IF_A_SCORE_CHANGES = (
    "An item is judged when it is kept. If its score changes later, it may be gone by then."
)


def _patch(leak: LeakContext, edits: Edits, effect: str = _IF_A_SCORE_CHANGES) -> Patch:
    return Patch("keep_best", f"Keep only the best in `{leak.holder_name}`.", effect, [edits])


def keep_chosen(leak: LeakContext) -> Iterator[Patch]:
    """Keep only the items that a read such as `max(runs, key=score)` would choose."""
    if not (filled := leak.filled) or filled[0].replaces:
        return
    store, container = filled
    reads = reads_of(leak.project, container)
    choices = {choice_in(read, container) for read in reads if read.is_whole}
    if len(choices) != 1 or not (choice := choices.pop()):
        return
    edits, name = Edits(store.source), store.source.code(store.target)
    chosen = choice.among(name)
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
    others = (f"{r.place} finds only the best in `{name}`." for r in reads if not r.is_whole)
    yield _patch(leak, edits, next(others, _IF_A_SCORE_CHANGES))


def keep_top(leak: LeakContext) -> Iterator[Patch]:
    """Keep only the end of a list that is read as in `runs.sort()` and `runs[:3]`."""
    if not (filled := leak.filled) or leak.container_type != "list":
        return
    reads = reads_of(leak.project, filled[1])
    uses = [read.use for read in reads if read.use]
    sorts = [use for use in uses if getattr(use.code.parent(use.node), "attr", "") == "sort"]
    if len(sorts) != 1 or not (found := leak.statement_at(sorts[0])):
        return
    others = [read for read in reads if read.use != sorts[0]]
    for from_front, rest in ((True, "{}:"), (False, ":-{}")):
        if count := reach_of(sorts[0], others, from_front):
            code = f"del {ast.unparse(sorts[0].node)}[{rest.format(count)}]"
            yield _patch(leak, Edits(found[0]).after(found[1], code))


def keep_looked_up(leak: LeakContext) -> Iterator[Patch]:
    """Keep only the item that a look-up such as `models[argmax(scores)]` would find."""
    # Items are dropped just before a store, since by then the last one's score is known.
    if not (filled := leak.filled) or leak.container_type not in ("list", "dict"):
        return
    store, container = filled
    indices = {best_index(read, container) for read in reads_of(leak.project, container)}
    if store.replaces or len(indices) != 1 or not (index := indices.pop()):
        return
    edits, name = Edits(store.source), store.source.code(store.target)
    best, key = edits.unused("winner"), edits.unused("loser")
    keys, drop = f"list({name})", f"del {name}[{key}]"
    if leak.container_type == "list":  # Dropped items become None, so that indices stay valid.
        keys, drop = f"range(len({name}))", f"{name}[{key}] = None"
    loop = f"for {key} in {keys}:\n        if {key} != {best}:\n            {drop}"
    edits.before(store.node, f"if {name}:\n    {best} = {index}\n    {loop}")
    effect = f"An item is dropped unless `{index}` names it when the next one is kept."
    yield _patch(leak, edits, effect)

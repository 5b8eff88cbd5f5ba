"""Have a statistic that the job takes again and again cover only its latest items.

None of these leaves the container empty, so it may be read twice in a row, or at the job's end.
"""

from collections.abc import Iterator

import libcst as cst

from stanch.treat.editing.patch import Edits, Patch
from stanch.treat.editing.source import Source, last_name, names_in
from stanch.treat.editing.stores import Store, appended_beside
from stanch.treat.evidence.reach import choice_in
from stanch.treat.leak_context import LeakContext
from stanch.treat.recipes.caps import SECONDS_TO_FILL
from stanch.treat.recipes.emptying import RUNS_ONCE, follows_each_store, overwrites_a_record
from stanch.treat.recipes.pruning import joins_at_front
from stanch.units import MB


def _ever_comes_again(leak: LeakContext, source: Source, node: cst.CSTNode, *callees: str) -> bool:
    function = source.function_of(node)
    if source.loops_around(node) or RUNS_ONCE.fullmatch(function) or function in callees:
        return bool(source.loops_around(node))
    calls = leak.calls_to(function)
    return not calls or any(_ever_comes_again(leak, *each, function, *callees) for each in calls)


def _statistics(leak: LeakContext) -> list[cst.BaseExpression]:
    """Return the repeated whole reads of the holder, or [] if any needs a particular old item."""
    if not leak.filled:
        return []
    store, container = leak.filled
    found = []
    for read in leak.reads_of_any_item(store.target):
        place = leak.expression_at(read.use) if read.use else None
        if not place or choice_in(read, container):
            return []
        source, statement = place[0], place[0].statement_of(place[1])
        is_indexed = isinstance(source.parent(place[1]), cst.Subscript)
        if source is not store.source or is_indexed or overwrites_a_record(statement):
            return []
        if statement is not source.statement_of(store.node) and _ever_comes_again(leak, *place):
            found.append(place[1])
    return found


def _in_step(store: Store, reads: list[cst.BaseExpression]) -> list[tuple[cst.CSTNode, str]]:
    """Return the store and name of the list, and of those filled and read together with it."""
    source = store.source
    near = {word for read in reads for line in source.block_of(read) for word in names_in(line)}
    beside = [(call, list_) for call, list_ in appended_beside(store) if last_name(list_) in near]
    return [(node, source.code(target)) for node, target in [(store.node, store.target), *beside]]


def empty_before_refilling(leak: LeakContext) -> Iterator[Patch]:
    store, reads = leak.store, _statistics(leak)
    if not (store and reads) or store.replaces or leak.container_type not in ("list", "deque"):
        return
    source, edits, name = store.source, Edits(store.source), store.source.code(store.target)
    if any(follows_each_store(store, source, read) for read in reads):
        return
    seen = edits.unused("read_lists")
    edits.opening.append(f"{seen} = set()")
    lists = "item.values() if isinstance(item, dict) else [item]"
    marked = edits.helper("marked_as_read", [f"{seen}.update(map(id, {lists}))", "return item"])
    for read in reads:
        edits.rewrite(read, marked("{it}"))
    together = _in_step(store, reads)
    lines = [f"if id({name}) in {seen}:", f"{seen}.remove(id({name}))"]
    lines += [f"{name}.{'reset' if leak.is_fed_as_a_metric else 'clear'}()"]
    lines += dict.fromkeys(f"{each}.clear()" for _, each in together if each != name)
    edits.before(min((node for node, _ in together), key=source.line_of), "\n    ".join(lines))
    summary = f"Empty `{name}` when the first item comes after it is read."
    effect = f"Code that reads `{name}`, at the job's end too, sees only the latest round."
    yield Patch("empty_before_refilling", summary, effect, [edits])


def keep_window(leak: LeakContext) -> Iterator[Patch]:
    """Keep only the latest items, if the holder is read after each store or grown by `cat`."""
    store, reads = leak.store, _statistics(leak)
    if not (store and reads) or leak.finding.cause != "container_growth":
        return
    source, edits, name = store.source, Edits(store.source), store.source.code(store.target)
    if store.replaces and joins_at_front(store) is False:
        most = max(1, round(SECONDS_TO_FILL * leak.finding.bytes_per_second / MB))
        code = f"if {name}.nbytes > {most} * 2**20:\n    {name} = {name}[len({name}) // 4 :]"
        edits.after(store.node, code)
        window = f"{most} MB"
    elif leak.container_type == "list" and any(follows_each_store(store, source, r) for r in reads):
        most = leak.items_in(SECONDS_TO_FILL)
        for node, each in _in_step(store, reads):
            edits.after(node, f"del {each}[:-{most}]")
        window = f"{most:,} items"
    else:
        return
    effect = f"Code that reads all of `{name}` sees only that window. Choose your own number."
    yield Patch("keep_window", f"Keep only the latest {window} of `{name}`.", effect, [edits])

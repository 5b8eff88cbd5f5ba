"""Empty a list where it is summed up, as it was meant to last for one epoch or one report."""

import ast
import re
from collections.abc import Iterator
from typing import NamedTuple

import libcst as cst

from stanch.treat.editing.patch import Edits, Patch
from stanch.treat.editing.source import LEAVES_BLOCK, Source, inside, last_name, names_in, outer_of
from stanch.treat.editing.stores import Store, appended_beside
from stanch.treat.evidence.reach import choice_in
from stanch.treat.evidence.reading import reads_of
from stanch.treat.leak_context import LeakContext

_KEEPS_A_RECORD = re.compile(r"save|dump|plot|^to_(csv|json|parquet|pickle)")
RUNS_ONCE = re.compile(r"<module>|close|.*(train|training|fit)_end")
_ENDS_A_ROUND = re.compile("(epoch|episode|rollout)_end")
_LAZY = {"zip", "map", "filter", "enumerate", "reversed", "iter", "chain", "items", "values"}


class Emptying(NamedTuple):
    source: Source
    after: cst.CSTNode  # This is the last statement that reads the list.
    name: str  # This is the list's name in that statement.
    read_with: set[str]  # These are the other names in the statements that read the list.


def _last_in_one_block(source: Source, statements: list[cst.CSTNode]) -> cst.CSTNode:
    """Return the last statement, or its ancestor in the innermost block that has them all."""
    paths = [[each, *source.ancestors(each)][:-1] for each in statements]
    blocks = (up for up in source.ancestors(statements[0]) if isinstance(up, cst.IndentedBlock))
    block = next((b for b in blocks if all(b in path for path in paths)), source.module)
    members = (each for path in paths for each in path if source.parent(each) is block)
    return max(members, key=source.line_of)


def _later_readers(source: Source, statement: cst.CSTNode) -> Iterator[cst.CSTNode]:
    """Yield the statements that read lazily, as uses of `pairs = zip(xs, ys)` read `xs`."""
    values = [each.value for each in inside(statement, cst.Assign)]
    if any(isinstance(value, cst.GeneratorExp) or last_name(value) in _LAZY for value in values):
        block, names = source.block_of(statement), source.assigned_in(statement)
        for later in block[block.index(statement) + 1 :]:
            if names & names_in(later):
                yield from (later, *_later_readers(source, later))


def overwrites_a_record(statement: cst.CSTNode) -> bool:
    """Return whether it plots, or saves under a fixed name, and so needs the whole history."""
    calls = [c for c in inside(statement, cst.Call) if _KEEPS_A_RECORD.search(last_name(c))]
    return any(not inside(call, cst.FormattedString) for call in calls)


def _is_emptied_in(block: list[cst.CSTNode], source: Source, name: str) -> bool:
    codes = {source.code(part) for line in block for part in inside(line, cst.BaseSmallStatement)}
    return not codes.isdisjoint([f"{name} = []", f"{name}.clear()"])


def _end_of_reading(
    leak: LeakContext, source: Source, statements: list[cst.CSTNode], name: str
) -> cst.CSTNode | None:
    statements += [later for each in statements for later in _later_readers(source, each)]
    last = _last_in_one_block(source, statements)
    at_work = [line.line for line in leak.lines if leak.sources.find(line.file) is source]
    # A loop that adds nothing may read the list again, as the passes over a rollout do.
    for loop in source.loops_around(last):
        last = last if any(source.covers(loop, line) for line in at_work) else loop
    if not _is_emptied_in(source.block_of(last), source, name):
        return None if any(map(overwrites_a_record, statements)) else last
    # The block already empties the list and the job still leaks, so that must be on one branch.
    return next((up for up in source.ancestors(last) if isinstance(up, cst.If)), None)


def follows_each_store(store: Store, source: Source, statement: cst.CSTNode) -> bool:
    """Return whether the statement runs after each store, so emptying would leave one item."""
    block = source.parent(source.statement_of(statement))
    innermost = [*store.source.loops_around(store.node), store.node][0]
    return block in store.source.ancestors(store.node) and (
        innermost is store.node or block not in store.source.ancestors(innermost)
    )


def comes_again(leak: LeakContext, source: Source, node: cst.CSTNode, *callees: str) -> bool:
    """Return whether the node runs repeatedly, and not also at the end on an emptied list."""
    function = source.function_of(node)
    if source.loops_around(node) or function in callees:
        return True
    if RUNS_ONCE.fullmatch(function):
        return False
    calls = leak.calls_to(function)
    return all(comes_again(leak, s, call, function, *callees) for s, call in calls)


def is_read_only_in_rounds(leak: LeakContext) -> bool:
    """Return whether the list and those filled beside it are never read at the job's end."""
    if not (store := leak.store):
        return True
    targets = [store.target, *(target for _, target in appended_beside(store))]
    uses = filter(None, (leak.use_of(store.source, target) for target in targets))
    reads = [read for use in uses for read in reads_of(leak.project, use)]
    found = (leak.statement_at(read.use) for read in reads if read.use)
    return all(comes_again(leak, *each) for each in found if each)


def _may_come_twice(leak: LeakContext, at: Emptying) -> bool:
    """Return whether the reader is a callback that may run twice with no step in between."""
    # Transformers, for one, logs again at the end of training.
    function = at.source.function_of(at.after)
    callers = {source.function_of(call) for source, call in leak.calls_to(function)}
    is_callback = function != "<module>" and not callers - {function}
    return is_callback and not _ENDS_A_ROUND.search(function)


def _emptying(leak: LeakContext, store: Store, target: cst.BaseExpression) -> Emptying | None:
    container = leak.use_of(store.source, target)
    reads = reads_of(leak.project, container) if container else []
    if not container or not any(read.is_whole for read in reads):
        return None
    found = [read.use and leak.statement_at(read.use) for read in reads]
    if not all(found) or any(choice_in(read, container) for read in reads):
        return None
    sources, statements = zip(*filter(None, found), strict=True)
    names = {ast.unparse(read.use.node) for read in reads if read.use}
    # A variable key is dropped from the name, so that every list in `logs[key]` is emptied.
    names = {re.sub(r"\[[^'\]]*\]$", "", name) for name in names}
    source, name = sources[0], names.pop()
    if (
        names
        or len(set(sources)) > 1
        or names_in(target).isdisjoint(re.findall(r"(\w+)(?:\[|$)", name))
    ):
        return None
    last = _end_of_reading(leak, source, list(statements), name)
    if last is None or follows_each_store(store, source, last):
        return None
    is_left = any(isinstance(part, LEAVES_BLOCK) for part in inside(last, cst.BaseSmallStatement))
    if is_left or not comes_again(leak, source, last):
        return None
    return Emptying(source, last, name, {word for each in statements for word in names_in(each)})


def _clearing(leak: LeakContext, at: Emptying, target: cst.BaseExpression) -> str:
    is_outer, each = "[" not in at.name and outer_of(target), Edits(at.source).unused("kept")
    name, keeps_one = each if is_outer else at.name, _may_come_twice(leak, at)
    if is_outer and not keeps_one and leak.containers[-1].type == "defaultdict":
        return f"{at.name}.clear()"
    code = f"del {name}[:-1]" if keeps_one else f"{name}.clear()"
    return f"for {each} in {at.name}.values():\n    {code}" if is_outer else code


def empty_after_reading(leak: LeakContext) -> Iterator[Patch]:
    store = leak.store if leak.container_type in ("list", "deque") else None
    if not store or store.replaces or leak.is_fed_as_a_metric:
        return
    if not (own := _emptying(leak, store, store.target)):
        return
    if (keeps_one := _may_come_twice(leak, own)) and leak.container_type == "deque":
        return  # A deque has no slices.
    edits, block = Edits(own.source), own.source.block_of(own.after)
    # Lists that are filled side by side, and read together, must stay in step.
    beside = [(_emptying(leak, store, target), target) for _, target in appended_beside(store)]
    found = [(each, target) for each, target in beside if each and each.after in block]
    lasting = {last_name(t) for _, t in beside} - {last_name(t) for _, t in found}
    lasting |= {last_name(target) for each, target in found if each.read_with & lasting}
    if own.read_with & lasting - {last_name(store.target)}:
        return
    found = [(own, store.target), *(pair for pair in found if last_name(pair[1]) not in lasting)]
    codes = sorted({_clearing(leak, each, target) for each, target in found})
    edits.after(max((each.after for each, _ in found), key=block.index), "\n".join(codes))
    effect = f"Code that reads `{own.name}` sees only what came since the last time"
    effect += ", and the one item before." if keeps_one else "."
    yield Patch("empty_after_reading", f"Empty `{own.name}` once it is read.", effect, [edits])


def pop_when_read(leak: LeakContext) -> Iterator[Patch]:
    """Pop each value when it is read, from a dict whose values are fetched in one place."""
    is_dict = leak.container_type.lower().endswith("dict")
    if not (leak.filled and is_dict and leak.items_per_second):
        return
    reads = reads_of(leak.project, leak.filled[1])
    uses = [read.use for read in reads if read.use and not read.is_whole]
    fetches = [use for use in uses if not isinstance(use.code.parent(use.node), ast.Compare)]
    if len(uses) < len(reads) or len(fetches) != 1 or not (at := leak.expression_at(fetches[0])):
        return
    source, name = at[0], at[0].code(at[1])
    match fetch := source.parent(at[1]):
        case cst.Subscript(slice=[cst.SubscriptElement(slice=cst.Index(value=key))]) if names_in(
            key
        ) and comes_again(leak, *at):
            code = f"{name}.pop({source.code(key)})"
            edits = Edits(source).change(fetch, lambda _: cst.parse_expression(code))
            effect = f"A key of `{name}` can be fetched only once."
            yield Patch("pop", f"Take each value out of `{name}` as it is read.", effect, [edits])

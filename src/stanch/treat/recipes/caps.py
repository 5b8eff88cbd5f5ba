"""Put a limit on a container, a cache or a queue.

A limit must be reached early in a trial, so it is what the holder gains in a few seconds.
"""

from collections.abc import Iterator

import libcst as cst

from stanch.treat.editing.patch import Edits, Patch
from stanch.treat.editing.source import Source, last_name, names_in
from stanch.treat.editing.stores import Store, appended_beside, needs_a_call
from stanch.treat.evidence.reading import counts_from_front, reads_of
from stanch.treat.leak_context import LeakContext

SECONDS_TO_FILL = 10
_OWN_NUMBER = "Choose your own number."
_DICTS = ("dict", "OrderedDict", "defaultdict", "Counter")


def _trim(kind: str, name: str, most: int, grows_at_front: bool) -> str | None:
    if kind == "list":
        return f"del {name}[{most}:]" if grows_at_front else f"del {name}[:-{most}]"
    drops = {
        **dict.fromkeys(_DICTS, f"del {name}[next(iter({name}))]"),
        "deque": f"{name}.pop()" if grows_at_front else f"{name}.popleft()",
        "set": f"{name}.pop()",
    }
    return f"while len({name}) > {most}:\n    {drops[kind]}" if kind in drops else None


def _type_of_holder(leak: LeakContext, cause: str) -> str:
    holder = leak.holder
    return (
        holder.node.type if holder and holder.is_container and leak.finding.cause == cause else ""
    )


def _is_indexed(leak: LeakContext, source: Source, container: cst.BaseExpression) -> bool:
    """Return whether the container is indexed from the front, and is never read whole."""
    holder = leak.use_of(source, container)
    reads = reads_of(leak.project, holder) if holder else []
    return any(map(counts_from_front, reads)) and not any(read.is_whole for read in reads)


def _filled_alongside(
    leak: LeakContext, store: Store
) -> Iterator[tuple[cst.Call, cst.BaseExpression]]:
    """Yield the lists that share its indices, as actions do with states, to be capped alike."""
    source = store.source
    is_apt = last_name(store.node) == "append" and _is_indexed(leak, source, store.target)
    for call, other in appended_beside(store) if is_apt else ():
        yield from [(call, other)] if _is_indexed(leak, source, other) else []


def cap_container(leak: LeakContext) -> Iterator[Patch]:
    """Cap the number of items, which helps whatever it is that makes them heavy."""
    if not (store := leak.store) or store.replaces or last_name(store.node) == "heappush":
        return
    for container in leak.containers:
        target, kind, pace = container
        most, name = leak.items_in(SECONDS_TO_FILL, container), store.source.code(target)
        code = _trim(kind, name, most, last_name(store.node) in ("appendleft", "insert"))
        if code and pace > 0 and not needs_a_call(target) and not leak.reads_of_any_item(target):
            edits = Edits(store.source).before(store.node, code)
            for call, other in _filled_alongside(leak, store) if kind == "list" else ():
                edits.before(call, f"del {store.source.code(other)}[:-{most}]")
            is_by_age = kind != "set" and last_name(store.node) != "insert"
            yield Patch(
                "cap_container",
                f"Keep only {most:,} items in `{name}`.",
                f"{'The oldest' if is_by_age else 'Some'} items are dropped. {_OWN_NUMBER}",
                [edits],
            )


def cap_cache(leak: LeakContext) -> Iterator[Patch]:
    if _type_of_holder(leak, "container_growth") != "_lru_cache_wrapper":
        return
    most = leak.items_in(SECONDS_TO_FILL)
    for source in leak.files(leak.holder_name):
        functions = [f for f in source.all(cst.FunctionDef) if f.name.value == leak.holder_name]
        for wrapper in (d.decorator for function in functions for d in function.decorators):
            edits = Edits(source)
            if last_name(wrapper) == "cache":
                edits.rewrite(wrapper, f"{edits.module('functools')}.lru_cache(maxsize={most})")
            elif last_name(wrapper) == "lru_cache" and isinstance(wrapper, cst.Call):
                edits.change(wrapper, _without_first_argument).set_argument(
                    wrapper, "maxsize", most
                )
            else:
                continue
            effect = (
                "A dropped result is computed again, which matters unless the function is pure."
            )
            yield Patch("cap_cache", f"Cache only {most:,} results.", effect, [edits])
            return


def cap_queue(leak: LeakContext) -> Iterator[Patch]:
    if not _type_of_holder(leak, "queue_backlog") or leak.holder is None:
        return
    most = leak.items_in(SECONDS_TO_FILL)
    made = [
        (source, call)
        for source in leak.files(leak.holder.node.type)
        for call in source.all(cst.Call)
        if last_name(call.func) == leak.holder.node.type != "SimpleQueue"
        and not any(argument.star for argument in call.args)
    ]
    named = [(s, c) for s, c in made if leak.holder_name in s.assigned_in(s.statement_of(c))]
    for source, call in named[:1] or (made if len(made) == 1 else []):
        edits = Edits(source)
        # The size is a setting, which wins unless it is zero.
        if call.args and names_in(call.args[0].value):
            edits.rewrite(call.args[0].value, f"{{it}} or {most}")
        else:
            edits.change(call, _without_first_argument).set_argument(call, "maxsize", most)
        yield Patch(
            "cap_queue",
            f"Let the queue hold {most:,} items.",
            f"The producer waits while it is full, or put_nowait fails. {_OWN_NUMBER}",
            [edits],
        )


def _without_first_argument(call: cst.Call) -> cst.Call:
    is_positional = bool(call.args) and not call.args[0].keyword and not call.args[0].star
    return call.with_changes(args=call.args[is_positional:])

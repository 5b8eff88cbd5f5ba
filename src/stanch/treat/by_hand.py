"""Advice for a leak that no patch ends: what stood in the way, and the edit to make by hand."""

import ast

import libcst as cst

from stanch.diagnose.measure.natives import traced_run_of
from stanch.recording.events import short_place
from stanch.report.sentences import place
from stanch.treat.editing.source import last_name
from stanch.treat.editing.stores import Store, needs_a_call
from stanch.treat.evidence.reading import Read
from stanch.treat.leak_context import LeakContext
from stanch.treat.model import Advice, Trial

_SUMMING = ("mean", "sum", "average", "fsum", "fmean")
_IMMUTABLE = ("str", "bytes", "int", "float")
_IN_A_PROCESS = (
    "Or make the call in a worker that is replaced now and then, as by "
    "multiprocessing.Pool(maxtasksperchild=100)."
)
_OBSTACLES = {
    "native_leak": "Native code holds the memory, and no object of yours leads to it.",
    "refcount_leak": "Native code holds each object, so neither `del` nor gc.collect() frees it.",
    "copy_on_write": "The data needs another layout, which changes all code that reads it.",
    "retracing": "Only you know how the arguments can be padded without changing the results.",
}


def _reading(read: Read) -> str:
    """Return the code of the expression around the container at this read."""
    node = read.use.code.parent(read.use.node) if read.use else None
    return ast.unparse(node).partition("\n")[0] if node else ""


def _for_container(leak: LeakContext, store: Store) -> tuple[str, str] | None:
    source = store.source
    name, value = source.code(store.target), source.code(store.value)
    here = short_place(source.path, source.line_of(store.node))
    old = f"\n  - {source.text(source.line_of(store.node))}"
    whole = leak.reads_of_any_item(store.target)
    if store.replaces:
        edit = f"At {here}, keep only the part that you need, as with `{value}[-1000:]`."
        return (
            f"{here} makes `{name}` anew from itself, and no read shows how much is needed.",
            edit,
        )
    if needs_a_call(store.target):
        edit = f"Give `{name}` a name above {here}, and remove what you are done with from that."
        return (
            f"{here} reaches the holder through a call, which a patch would have to repeat.",
            edit,
        )
    if not whole:
        return None
    first = whole[0]
    if first.use is None:
        obstacle = (
            f"`{name}` is shared with other code at {first.place}, which may need every item."
        )
    else:
        obstacle = (
            f"`{_reading(first)}` at {first.place} may need any item, so none can be dropped."
        )
    if all(_reading(read).partition("(")[0].endswith(_SUMMING) for read in whole):
        new = f"\n  + total, count = total + {value}, count + 1"
        return obstacle, f"Keep a running total at {here}, and use it at {first.place}:{old}{new}"
    new = f"\n  + pickle.dump({value}, file)"
    return obstacle, (
        f"If {first.place} needs only what came since it last ran, add `{name}.clear()` after it. "
        f"If it needs all, open a file above the loop, write each item to it at {here}, "
        f"and load them one by one there:{old}{new}"
    )


def _for_surplus_reference(leak: LeakContext) -> str:
    keeps = [line for line in leak.lines if line.role == "keeps"]
    calls = [(s, call) for s, call in leak.nodes(cst.Call, keeps) if call.args]
    calls = [(s, call) for s, call in calls if not leak.project.definitions(last_name(call))]
    if not calls:
        return f"At {place(leak.lines[0])}: {leak.finding.advice} {_IN_A_PROCESS}"
    source, call = calls[0]
    traced_run = traced_run_of(leak.growth) if leak.growth else None
    if traced_run and traced_run.calls and (kind := traced_run.calls[0].type) in _IMMUTABLE:
        return (
            f"At {place(keeps[0])}, give `{source.code(call.func)}` no {kind} objects, "
            f"but one array of their values, as with `np.array(values)`. {_IN_A_PROCESS}"
        )
    return (
        f"At {place(keeps[0])}, give `{source.code(call.func)}` the same object each time. "
        "Make it once above the loop, and fill it in place, as with `kept[...] = new`. "
        f"The references then pile up on that one object. {_IN_A_PROCESS}"
    )


def _for_library_holder(leak: LeakContext) -> str:
    holder, line = leak.finding.holder, leak.lines[0]
    if not holder or not leak.holder:
        return ""
    return (
        f"Hand less to it at {place(line)}, such as a number or a file's name. "
        f"Or empty {holder} once the library has used it."
    )


def _account(leak: LeakContext) -> tuple[str, str]:
    finding, lines = leak.finding, leak.finding.lines
    if not lines:
        return "No line of Python is to blame.", ""
    if not leak.lines:
        return f"{lines[0].file} is not patched, since {leak.sources.obstacle(lines[0].file)}.", ""
    if finding.cause == "refcount_leak":
        return _OBSTACLES[finding.cause], _for_surplus_reference(leak)
    if finding.cause == "native_leak" and not finding.holder:
        return _OBSTACLES[
            finding.cause
        ], f"At {place(leak.lines[0])}: {finding.advice} {_IN_A_PROCESS}"
    if finding.cause in _OBSTACLES:
        return _OBSTACLES[finding.cause], ""
    if finding.cause != "container_growth":
        return (
            f"No statement near {place(leak.lines[0])} is one that stanch can put the cure in.",
            "",
        )
    if not leak.store:
        return f"No line of yours stores into {finding.holder}.", _for_library_holder(leak)
    kind = next((each.type for each in leak.containers), "holder")
    return _for_container(leak, leak.store) or (
        f"stanch knows no way to drop items from a {kind}.",
        "",
    )


def advice_for(leak: LeakContext, failed: list[Trial]) -> Advice:
    """Return the advice for a leak. `failed` has the trials of its patches, if any were tried."""
    obstacle, edit = _account(leak)
    finding, names = leak.finding, [trial.patches[-1].name for trial in failed]
    was_tried = any(f".{name}()" in finding.advice for name in names)
    if failed:
        reasons = (f"{trial.patches[-1].summary} {trial.reason}" for trial in failed)
        obstacle = " ".join(["No patch passed its trial.", *dict.fromkeys(reasons)])
    if not edit:
        where = f"At {place(leak.lines[0])}: " if leak.lines else ""
        keep_fewer = "Use each item as it comes, or write it to disk, and then let go of it."
        edit = where + (keep_fewer if was_tried else finding.advice)
    return Advice(finding, obstacle, was_tried, edit)

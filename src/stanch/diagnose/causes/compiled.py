"""Words for a framework that keeps ever more traces, programs or operations."""

import re
from collections import Counter

from stanch.diagnose.causes.lines import Lines, distinct
from stanch.diagnose.causes.words import Words
from stanch.diagnose.measure.groups import all_gains, is_users
from stanch.diagnose.measure.growth import Growth, Tally
from stanch.recording.events import Place


def _call_line(growth: Growth, name: str, lines: Lines) -> list[Place]:
    call = re.compile(rf"\b{re.escape(name)}\s*\(")
    named: Counter[Place] = Counter()
    outside: Counter[Place] = Counter()
    for site, gain in lines.sites(growth.gains()):
        inner = [place.function for place in site.stack]
        callers = site.stack[inner.index(name) + 1 :] if name in inner else site.stack
        outside.update(dict.fromkeys(callers[:1], gain))
        named.update({place: gain for place in site.stack if call.search(lines.text(place))})
    return [place for place, _ in (named or outside).most_common(1)]


def _what_changes(tally: Tally, arguments: list[str]) -> tuple[str, str]:
    counter = tally.counter
    names = " and ".join(f"`{name}`" for name in arguments) or "an argument"
    kept = f"so {counter.framework} traces `{counter.name}` again and keeps every trace"
    if counter.by_shape:
        fix = f"Pad {names if arguments else 'it'} to one size, or to a few sizes."
        if counter.framework == "tf.function":
            fix += " Or give an input_signature with None for the size that varies."
        return f"The shape of {names} keeps changing, {kept}.", fix
    if arguments:
        fix = f"Pass {names} as a tensor, such as tf.constant({arguments[0]})."
        what = "are Python values that keep" if arguments[1:] else "is a Python value that keeps"
        return f"{names} {what} changing, {kept}.", fix
    fix = "Pass changing values as arrays of one shape, not as Python or static arguments."
    return f"An argument keeps changing, {kept}.", fix


def _of_traces(growth: Growth, tally: Tally, lines: Lines) -> Words:
    counter, is_own = tally.counter, is_users(tally.counter, growth)
    definition = [counter.place] if counter.place and is_own else []
    before, named, after = tally.path.rpartition(counter.name)
    return Words(
        "retracing",
        # The names of a library function's arguments mean nothing to the user.
        *_what_changes(tally, counter.arguments if is_own else []),
        lines=distinct(lines.at(_call_line(growth, counter.name, lines) + definition, "causes")),
        holder=before + named if named else f"{after} -> {counter.name}",
        holder_detail=f"{counter.framework} with {counter.count:,} traces",
        proof=f"{counter.framework} counts {counter.count:,} traces of `{counter.name}`, "
        f"{tally.gain:,} of them new since an earlier snapshot.",
    )


def of_compiled(growth: Growth, tally: Tally, lines: Lines) -> Words:
    counter = tally.counter
    if counter.kind == "traces":
        return _of_traces(growth, tally, lines)
    if counter.kind == "programs":
        return Words(
            "retracing",
            f"`{counter.name}` is compiled again and again for the same shapes. JAX knows a "
            "function by its identity, and each call brings a new lambda or partial.",
            "Put jax.jit on the function around this call. Or make the inner function once, and "
            "pass what changes as arguments.",
            holder="JAX's caches of compiled programs",
            holder_detail=f"{counter.count:,} programs",
            proof=f"JAX keeps {counter.count:,} programs, {tally.gain:,} of them new since an "
            f"earlier snapshot. `{counter.name}` recurs among the newest, for the same shapes.",
        )
    # The session copies new operations on its next run, wherever that is. The Python objects,
    # though, are made on the line that adds them.
    python_side = all_gains([part for part in growth.parts if part.holder])
    return Words(
        "graph_growth",
        "Each pass adds operations to the graph, and a graph never drops any.",
        "Build the operation once, before the loop, and feed it through a placeholder. "
        "graph.finalize() turns any later addition into an error.",
        lines=distinct(lines.allocating(python_side)[:1], lines.of(growth)),
        holder=tally.path,
        holder_detail=f"tf.Graph of {counter.count:,} operations",
        proof=f"The graph counts {tally.gain:,} more operations than in an earlier snapshot.",
    )

"""A compiled function is traced again for each new argument, and keeps every trace."""

import re
from collections import Counter as Tally
from collections.abc import Iterator

from msgspec.structs import replace

from stanch.diagnose.case import Case, ProcessCase
from stanch.diagnose.causes._frameworks import framework_growth, rising_counters, whole_rate
from stanch.diagnose.claims import Claim, Explanation
from stanch.diagnose.growth import Growth, merged
from stanch.diagnose.lines import distinct
from stanch.diagnose.thresholds import frameworks
from stanch.recording.events import Counter, Place


def _call_line(case: Case, growth: Growth, counter: Counter) -> list[Place]:
    call = re.compile(rf"\b{re.escape(counter.name)}\s*\(")
    named: Tally[Place] = Tally()
    outside: Tally[Place] = Tally()
    for site, gain in case.lines.sites(growth.gains()):
        inner = [p.function for p in site.stack]
        callers = (
            site.stack[inner.index(counter.name) + 1 :] if counter.name in inner else site.stack
        )
        outside.update(dict.fromkeys(callers[:1], gain))
        named.update({p: gain for p in site.stack if call.search(case.lines.text(p))})
    return [place for place, _ in (named or outside).most_common(1)]


def _wording(counter: Counter) -> tuple[str, str]:
    names = " and ".join(f"`{name}`" for name in counter.arguments) or "an argument"
    kept = f"so {counter.framework} traces `{counter.name}` again and keeps every trace"
    if counter.by_shape:
        fix = f"Pad {names if counter.arguments else 'it'} to one size, or to a few sizes."
        if counter.framework == "tf.function":
            fix += " Or give an input_signature with None for the size that varies."
        return f"The shape of {names} keeps changing, {kept}.", fix
    if counter.arguments:
        fix = f"Pass {names} as a tensor, such as tf.constant({counter.arguments[0]})."
        what = (
            "are Python values that keep"
            if counter.arguments[1:]
            else "is a Python value that keeps"
        )
        return f"{names} {what} changing, {kept}.", fix
    fix = "Pass changing values as arrays of one shape, not as Python or static arguments."
    return f"An argument keeps changing, {kept}.", fix


def _is_users(case: Case, counter: Counter) -> bool:
    sites = case.timeline.recording.sites.values()
    files = {place.file for site in sites if site.in_user_code for place in site.stack}
    return counter.place is not None and counter.place.file in files


def _are_too_many(counter: Counter) -> bool:
    if counter.place and "/jax/_src/" in counter.place.file:
        return counter.count >= frameworks.FEWEST_TRACES_OF_AN_OPERATION
    return counter.count >= frameworks.FEWEST_TRACES


def _explain(case: Case, process: ProcessCase) -> Iterator[Claim]:
    rising = [p for p in rising_counters(process, "traces") if _are_too_many(p[0])]
    if not rising or not process.comparison:
        return
    # The library's own functions retrace whenever the user's function does.
    counter, gain = max(rising, key=lambda pair: _is_users(case, pair[0]))
    growths = framework_growth(case, process.unclaimed, counter.framework)
    growth = merged(growths) if growths else None
    if growth is None or not (growth.trend or process.size_trend):
        return
    is_users = _is_users(case, counter)
    # The names of a library function's arguments mean nothing to the user.
    why, advice = _wording(counter if is_users else replace(counter, arguments=[]))
    definition = [counter.place] if counter.place and is_users else []
    before, named, after = process.comparison.last.path(counter.key).rpartition(counter.name)
    path = before + named if named else f"{after} -> {counter.name}"
    yield Explanation(
        process=process,
        takes=growths,
        growth=growth,
        cause="retracing",
        bytes_per_second=whole_rate(process, growth, growths),
        lines=distinct(case.lines.at(_call_line(case, growth, counter) + definition, "causes")),
        holder=path,
        holder_detail=f"{counter.framework} with {counter.count:,} traces",
        why=why,
        proof=f"{counter.framework} counts {counter.count:,} traces of `{counter.name}`, "
        f"{gain:,} of them new since an earlier snapshot.",
        advice=advice,
    )


def explain(case: Case) -> Iterator[Claim]:
    for process in case.processes:
        yield from _explain(case, process)

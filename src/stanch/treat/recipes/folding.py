"""Make one long call of many short ones, where native code leaks a little on each call."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import libcst as cst

from stanch.treat.editing.patch import Edits, Patch
from stanch.treat.editing.source import Source, last_name, names_in
from stanch.treat.leak_context import LeakContext

_A_COUNT = re.compile(r"(iterations|iters|steps|epochs|updates)$")


class Repetition(NamedTuple):
    """A loop of single steps, as in `for _ in range(times): learner.run(iterations=1)`."""

    source: Source
    loop: cst.For
    times: cst.BaseExpression
    call: cst.Call
    one: cst.Arg


def _is_count_of_one(argument: cst.Arg) -> bool:
    is_one = isinstance(argument.value, cst.Integer) and argument.value.value == "1"
    return is_one and bool(argument.keyword and _A_COUNT.search(argument.keyword.value))


def repetitions(leak: LeakContext) -> Iterator[Repetition]:
    is_native = leak.finding.cause in ("refcount_leak", "native_leak")
    for source, call in leak.nodes(cst.Call) if is_native else ():
        match source.loops_around(call):
            case [
                cst.For(
                    iter=cst.Call(func=cst.Name(value="range"), args=[cst.Arg(star="") as times]),
                    body=cst.IndentedBlock(
                        body=[cst.SimpleStatementLine(body=[cst.Expr(value=only)])]
                    ),
                    orelse=None,
                ) as loop,
                *_,
            ] if only is call and not names_in(loop.target) & names_in(call):
                counts = filter(_is_count_of_one, call.args)
                yield from (Repetition(source, loop, times.value, call, each) for each in counts)


def fold_calls(leak: LeakContext) -> Iterator[Patch]:
    if not (found := next(repetitions(leak), None)):
        return
    source, loop, times, call, one = found
    arguments = [each.with_changes(value=times) if each is one else each for each in call.args]
    line = cst.SimpleStatementLine([cst.Expr(call.with_changes(args=arguments))])
    edits = Edits(source).change(
        loop, lambda old: line.with_changes(leading_lines=old.leading_lines)
    )
    effect = "What it does once a call, such as logging or saving, it does less often."
    yield Patch("fold_calls", f"Call `{last_name(call)}` once for the whole loop.", effect, [edits])

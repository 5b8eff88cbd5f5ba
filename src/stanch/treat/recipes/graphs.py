"""Stop adding operations to a TensorFlow graph in the loop."""

import re
from collections.abc import Iterator

import libcst as cst

from stanch.treat.editing.patch import Edits, Patch
from stanch.treat.editing.source import Loop, Source, inside, last_name, names_in
from stanch.treat.leak_context import LeakContext


def _runs(leak: LeakContext) -> Iterator[tuple[Source, cst.Call]]:
    for source, call in leak.nodes(cst.Call) if leak.finding.cause == "graph_growth" else ():
        if isinstance(call.func, cst.Attribute) and last_name(call) == "run" and call.args:
            yield source, call


def load_value(leak: LeakContext) -> Iterator[Patch]:
    for source, run in _runs(leak):
        match run:
            case cst.Call(
                func=cst.Attribute(value=session),
                args=[
                    cst.Arg(
                        value=cst.Call(
                            func=cst.Attribute(value=variable, attr=cst.Name(value="assign")),
                            args=[cst.Arg(value=cst.Name() | cst.Attribute() as value)],
                        )
                    )
                ],
            ) if isinstance(source.parent(run), cst.Expr):
                code = "{}.load({}, {})".format(*map(source.code, (variable, value, session)))
                summary = "Feed the value to the variable's own initializer."
                effect = "An `assign` of your own, or one that is wrapped, is no longer called."
                yield Patch("load_value", summary, effect, [Edits(source).rewrite(run, code)])
                return


def _steps_towards(source: Source, built: cst.CSTNode, loop: Loop) -> list[cst.CSTNode] | None:
    """Return the loop's assignments that `built` needs, or None if it varies between passes."""
    block = source.block_of(built)
    varying = source.assigned_in(loop)
    steps: list[cst.CSTNode] = []
    needed = names_in(built) & varying
    for earlier in reversed(block[: block.index(source.statement_of(built))]):
        match earlier:
            case cst.SimpleStatementLine(
                body=[cst.Assign(targets=[cst.AssignTarget(target=cst.Name(value=name))]) as step]
            ) if name in needed and _is_of_tensorflow(source, step.value):
                steps.insert(0, earlier)
                needed = needed - {name} | names_in(step.value) & varying
    others = [part for part in loop.body.body if part not in steps]
    is_set_elsewhere = any(
        source.assigned_in(step) & source.assigned_in(other) for step in steps for other in others
    )
    return None if needed or is_set_elsewhere else steps


def _is_of_tensorflow(source: Source, value: cst.BaseExpression) -> bool:
    """Return whether all its calls are TensorFlow's. Others may give something new each time."""
    calls = inside(value, cst.Call)
    return all(re.match(r"(tf\w*|tensorflow)\.", source.code(call.func)) for call in calls)


def build_once(leak: LeakContext) -> Iterator[Patch]:
    for source, run in _runs(leak):
        loops = source.loops_around(run)
        for call in inside(run.args[0], cst.Call)[:1] if loops else ():
            built = source.outside_comprehensions(call)
            if (steps := _steps_towards(source, built, loops[-1])) is not None:
                edits = Edits(source)
                for step in steps:
                    edits.remove(step).before(loops[-1], source.code(inside(step, cst.Assign)[0]))
                name = edits.unused(f"{last_name(call)}_ops")
                edits.before(loops[-1], f"{name} = {source.code(built)}").rewrite(built, name)
                effect = "Python values that go into them are read only once."
                summary = f"Build the operations of `{last_name(call)}` before the loop."
                yield Patch("build_once", summary, effect, [edits])
                return

"""Stop adding operations to a TensorFlow graph in the loop."""

from collections.abc import Iterator

import libcst as cst

from stanch.treat.leak_context import LeakContext
from stanch.treat.patch import Edits, Patch
from stanch.treat.source import Source, inside, last_name, names_in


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
                yield Patch("load_value", summary, None, [Edits(source).rewrite(run, code)])
                return


def build_once(leak: LeakContext) -> Iterator[Patch]:
    for source, run in _runs(leak):
        loops = source.loops_around(run)
        for call in inside(run.args[0], cst.Call)[:1] if loops else ():
            built = source.outside_comprehensions(call)
            if not names_in(built) & source.assigned_in(loops[-1]):
                edits = Edits(source)
                name = edits.unused(f"{last_name(call)}_ops")
                edits.before(loops[-1], f"{name} = {source.code(built)}").rewrite(built, name)
                effect = "Python values that go into them are read only once."
                summary = f"Build the operations of `{last_name(call)}` before the loop."
                yield Patch("build_once", summary, effect, [edits])
                return

"""Have TensorFlow build a step once, not for every call, and JAX forget what it has built."""

import builtins
from collections.abc import Iterator
from functools import partial

import libcst as cst

from stanch.recording.events import Counter
from stanch.treat.editing.patch import Edits, Patch
from stanch.treat.editing.source import Source, inside, last_name, names_in
from stanch.treat.leak_context import LeakContext

_SINGLE_BATCH = {"predict": ("predict_on_batch", 1), "fit": ("train_on_batch", 2)}
_STATIC = ("static_argnames", "static_argnums")
_SECONDS_A_TRACE_IS_KEPT = 5
_TRACED_AGAIN = "Every function is traced again, with any Python in it that runs for its effect."
_CALLS_FOLLOWED = 3
_MAKES_A_MODEL = {"compile", "Model", "Sequential", "clone_model", "load_model"}
_OF_TENSORFLOW = ("tensorflow", "tf", "keras", "protobuf")
_ONE_BATCH_IGNORES = {"verbose", "batch_size", "shuffle"}


def _retraced(
    leak: LeakContext, by: str = "tf.function"
) -> tuple[Counter, Source, cst.FunctionDef] | None:
    if leak.finding.cause != "retracing" or leak.snapshot is None:
        return None
    for counter in sorted(leak.snapshot.counters, key=lambda counter: -counter.count):
        if counter.framework == by and counter.name == leak.holder_name:
            source = leak.sources.find(counter.place.file) if counter.place else None
            for function in source.all(cst.FunctionDef) if source else ():
                if source and function.name.value == counter.name:
                    return counter, source, function
    return None


def _traced_once(name: str) -> str:
    return f"Python in `{name}`, such as a random draw or a branch, no longer runs on each call."


def _arguments_named(call: cst.Call, function: cst.FunctionDef, names: list[str]) -> list[cst.Arg]:
    parameters = [p.name.value for p in (*function.params.posonly_params, *function.params.params)]
    is_bound = parameters[:1] in (["self"], ["cls"])
    given = dict(zip(parameters[is_bound:], call.args, strict=False))
    given = {name: a for name, a in given.items() if not a.keyword}
    given |= {argument.keyword.value: argument for argument in call.args if argument.keyword}
    return [] if any(a.star for a in call.args) else [given[n] for n in names if n in given]


def pass_tensor(leak: LeakContext) -> Iterator[Patch]:
    if not (found := _retraced(leak)) or found[0].by_shape:
        return
    counter, _, function = found
    calls = [(s, call) for s, call in leak.nodes(cst.Call) if last_name(call.func) == counter.name]
    for source, call in [(s, c) for s, c in calls if not isinstance(c.func, cst.Call)][:1]:
        edits = Edits(source)
        for argument in _arguments_named(call, function, counter.arguments):
            edits.rewrite(argument.value, f"{edits.module('tensorflow')}.convert_to_tensor({{it}})")
        if edits.changes:
            names = " and ".join(f"`{name}`" for name in counter.arguments)
            summary = f"Pass {names} as a tensor. A float then has 32 bits."
            effect = _traced_once(counter.name)
            yield Patch("tensor_argument", summary, effect, [edits])


def relax_shapes(leak: LeakContext) -> Iterator[Patch]:
    if not (found := _retraced(leak)) or not found[0].by_shape:
        return
    counter, source, function = found
    is_new = leak.version("tensorflow") >= (2, 9)
    option, edits = "reduce_retracing" if is_new else "experimental_relax_shapes", Edits(source)
    wrappers = [decorator.decorator for decorator in function.decorators]
    wrappers += [
        c for c in source.all(cst.Call) if c.args and last_name(c.args[0].value) == counter.name
    ]
    for wrapper in wrappers:
        if last_name(wrapper) == "function" and isinstance(wrapper, cst.Call):
            edits.set_argument(wrapper, option, True)
        elif last_name(wrapper) == "function":
            edits.rewrite(wrapper, f"{{it}}({option}=True)")
    if edits.changes:
        summary = f"Let one trace of `{counter.name}` serve all lengths."
        effect = _traced_once(counter.name)
        yield Patch("relax_shapes", summary, effect, [edits])


def _static_parameters(function: cst.FunctionDef, option: cst.Arg) -> dict[str, str]:
    """Map each static parameter's name to the way in which the option spells it."""
    names = [p.name.value for p in (*function.params.posonly_params, *function.params.params)]
    found = {str(s.evaluated_value): s.value for s in inside(option.value, cst.SimpleString)}
    numbers = [n for n in inside(option.value, cst.Integer) if n.evaluated_value < len(names)]
    return found | {names[number.evaluated_value]: number.value for number in numbers}


def _without(keyword: str, call: cst.Call) -> cst.BaseExpression:
    others = [a for a in call.args if not (a.keyword and a.keyword.value == keyword)]
    if last_name(call) == "partial" and len(others) == 1:
        return others[0].value
    last = [each.with_changes(comma=cst.MaybeSentinel.DEFAULT) for each in others[-1:]]
    return call.with_changes(args=others[:-1] + last)


def trace_static_argument(leak: LeakContext) -> Iterator[Patch]:
    """Make a static argument a traced one, since JAX compiles once for each static value."""
    if not (found := _retraced(leak, by="jax.jit")) or found[0].by_shape:
        return
    counter, source, function = found
    wrappers = [call for each in function.decorators for call in inside(each, cst.Call)]
    wrappers += [
        c for c in source.all(cst.Call) if c.args and last_name(c.args[0].value) == counter.name
    ]
    calls = [call for _, call in leak.nodes(cst.Call)]
    for wrapper, option in [(each, given) for each in wrappers for given in each.args]:
        keyword = option.keyword.value if option.keyword else ""
        static = _static_parameters(function, option) if keyword in _STATIC else {}
        for name in static:
            given = [a for call in calls for a in _arguments_named(call, function, [name])]
            if given and not any(names_in(argument.value) for argument in given):
                continue  # A constant argument causes no recompiling.
            edits, rest = Edits(source), [text for other, text in static.items() if other != name]
            if rest:
                edits.rewrite(option.value, f"({', '.join(rest)},)")
            else:
                edits.change(wrapper, partial(_without, keyword))
            effect = _traced_once(counter.name)
            summary = f"Let `{name}` be traced, and not static."
            yield Patch("traced_argument", summary, effect, [edits])


def clear_traces(leak: LeakContext) -> Iterator[Patch]:
    """Clear JAX's caches at intervals, since one trace cannot serve inputs of every length."""
    found = _retraced(leak, by="jax.jit")
    counters = leak.snapshot.counters if leak.snapshot and leak.finding.cause == "retracing" else []
    if not leak.rounds or not (found or any(counter.kind == "programs" for counter in counters)):
        return
    source, body = leak.rounds[0]
    edits = Edits(source)
    edits.every(_SECONDS_A_TRACE_IS_KEPT, body, f"{edits.module('jax')}.clear_caches()", "clearing")
    summary = (
        f"Drop JAX's compiled code every {_SECONDS_A_TRACE_IS_KEPT} s. Choose your own number."
    )
    yield Patch("clear_traces", summary, _TRACED_AGAIN, [edits])


def _may_be_tensorflows(leak: LeakContext) -> bool:
    """Return False if the job's own list holds the memory, or only other libraries allocate."""
    packages = [name for name in leak.finding.packages if name != "numpy"]
    is_on_stack = not packages or any(name.startswith(_OF_TENSORFLOW) for name in packages)
    return is_on_stack and not leak.is_kept_by_own_code


def clear_session(leak: LeakContext) -> Iterator[Patch]:
    """Clear Keras's session in a loop that builds a model in each pass."""
    for source, body in leak.rounds if leak.version("keras") and _may_be_tensorflows(leak) else ():
        called = {last_name(call) for call in inside(body, cst.Call)}
        for function in source.all(cst.FunctionDef) * _CALLS_FOLLOWED:
            if function.name.value in called:
                called |= {last_name(call) for call in inside(function, cst.Call)}
        if called & _MAKES_A_MODEL:
            edits = Edits(source)
            edits.at_top(body, f"{edits.module('keras')}.backend.clear_session()")
            effect = (
                "Layers are numbered anew, and a model from an earlier pass may no longer work."
            )
            yield Patch(
                "clear_session", "Clear Keras's session before each model.", effect, [edits]
            )
            return


def _inputs(call: cst.Call, count: int) -> list[cst.Arg] | None:
    """Return the call's data arguments, or None if a single batch cannot honour its options."""
    inputs = []
    for argument in call.args:
        keyword = argument.keyword.value if argument.keyword else ""
        is_one = isinstance(argument.value, cst.Integer) and argument.value.value == "1"
        if keyword in ("", "x", "y") and not argument.star:
            inputs.append(argument)
        elif keyword not in _ONE_BATCH_IGNORES and not (keyword == "epochs" and is_one):
            return None
    return inputs if len(inputs) == count else None


def _on_batch(call: cst.Call) -> cst.Call:
    method, count = _SINGLE_BATCH[last_name(call)]
    inputs = _inputs(call, count) or []
    inputs[-1] = inputs[-1].with_changes(comma=cst.MaybeSentinel.DEFAULT)
    return call.with_changes(func=call.func.with_changes(attr=cst.Name(method)), args=inputs)


def use_single_batches(leak: LeakContext) -> Iterator[Patch]:
    """Use `*_on_batch` on the lines of all findings, as these calls show as several leaks."""
    is_apt = any(last_name(call) in _SINGLE_BATCH for _, call in leak.nodes(cst.Call))
    is_apt &= _may_be_tensorflows(leak)
    lines = [line for finding in leak.process.findings for line in finding.lines]
    all_edits, effects = [], {}
    for source, call in dict.fromkeys(leak.nodes(cst.Call, lines)) if is_apt else ():
        name = last_name(call) if isinstance(call.func, cst.Attribute) else ""
        if name in _SINGLE_BATCH and _inputs(call, _SINGLE_BATCH[name][1]):
            all_edits.append(edits := Edits(source).change(call, _on_batch))
            if name == "fit":
                effects[name] = "Each `fit` becomes one update on all its rows, with no History."
            else:
                effects[name] = "`predict` takes all its rows at once, and calls no callbacks."
            # Before TensorFlow 2.2, `predict_on_batch` returns a tensor.
            if name == "predict" and leak.version("tensorflow") < (2, 2):
                edits.rewrite(call, f"{edits.module('numpy')}.array({{it}})")
    if all_edits and leak.version("tensorflow"):
        summary = "Use Keras's calls for a single batch."
        yield Patch("single_batch", summary, " ".join(effects.values()), all_edits)


def compile_step(leak: LeakContext) -> Iterator[Patch]:
    is_apt = leak.finding.cause in ("refcount_leak", "native_leak") and not leak.finding.holder
    if not is_apt or not leak.version("tensorflow") or not _may_be_tensorflows(leak):
        return
    for source, call in leak.nodes(cst.Call):
        loops = source.loops_around(call)
        is_whole = isinstance(source.parent(call), cst.Expr | cst.Assign)
        if not loops or not is_whole or not isinstance(call.func, cst.Name | cst.Attribute):
            continue
        is_no_step = hasattr(builtins, source.code(call.func)) or last_name(call) in _SINGLE_BATCH
        if is_no_step or names_in(call.func) & source.assigned_in(loops[-1]):
            continue
        edits, step = Edits(source), source.code(call.func)
        name = edits.unused(f"compiled_{last_name(call)}")
        edits.before(loops[-1], f"{name} = {edits.module('tensorflow')}.function({step})")
        effect = "Python code inside it runs only once, and random draws follow other seeds."
        summary = f"Compile `{step}` with tf.function."
        yield Patch("compile", summary, effect, [edits.rewrite(call.func, name)])
        return

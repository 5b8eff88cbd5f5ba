"""Release what each step opens: a figure, a handler, a hook, a segment, a worker."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import libcst as cst

from stanch.treat.lead import Lead
from stanch.treat.patch import Edits, Patch
from stanch.treat.source import Source, inside, last_name, names_in

_MAKES_FIGURE = ("figure", "subplots", "subplot_mosaic")
_CLOSING_METHODS = ("close", "shutdown", "stop", "terminate")
_LEAVES_BLOCK = (cst.Return, cst.Continue, cst.Break, cst.Raise)


class Binding(NamedTuple):
    """The assignment that gives the resource a name."""

    source: Source
    assignment: cst.Assign
    target: cst.BaseExpression


def _binding(source: Source, node: cst.CSTNode) -> Binding | None:
    assignment = source.parent(node)
    if not isinstance(assignment, cst.Assign):
        return None
    target: cst.BaseExpression = assignment.targets[0].target
    target = target.elements[0].value if isinstance(target, cst.Tuple) else target
    is_named = isinstance(target, cst.Name | cst.Attribute)
    return Binding(source, assignment, target) if is_named else None


def _in_caller(lead: Lead, binding: Binding) -> Binding | None:
    """Follows a resource that its function returns."""
    function = binding.source.scope_of(binding.assignment)
    returned = [r.value for r in inside(function, cst.Return) if r.value]
    if not isinstance(function, cst.FunctionDef) or not any(
        map(binding.target.deep_equals, returned)
    ):
        return binding
    for source, call in lead.nodes(cst.Call):
        if last_name(call) == function.name.value and (found := _binding(source, call)):
            return found
    return None


def _at_end_of_block(edits: Edits, node: cst.CSTNode, code: str) -> Edits:
    last = edits.source.block_of(node)[-1]
    leaves = isinstance(last, cst.SimpleStatementLine) and isinstance(last.body[-1], _LEAVES_BLOCK)
    return edits.before(last, code) if leaves else edits.after(last, code)


def _releasing(binding: Binding, release: Callable[[str], str]) -> Edits | None:
    """At the end of its block if it is used only there, or else when it is replaced."""
    source, assignment, target = binding
    edits, name = Edits(source), source.code(target)
    code, block = release(name), source.block_of(assignment)
    indented = code.replace("\n", "\n    ")
    if isinstance(target, cst.Attribute):
        earlier = f'getattr({source.code(target.value)}, "{target.attr.value}", None)'
        return edits.before(assignment, f"if {earlier} is not None:\n    {indented}")
    later = block[block.index(source.statement_of(assignment)) :]
    uses = [n for n in inside(source.scope_of(assignment), cst.Name) if n.value == name]
    is_local = all(any(above in later for above in source.ancestors(use)) for use in uses)
    if is_local:
        return _at_end_of_block(edits, assignment, code)
    loops = source.loops_around(assignment)
    if not loops:
        return None
    if not any(source.line_of(use) < source.line_of(loops[-1]) for use in uses):
        edits.before(loops[-1], f"{name} = None")
    return edits.before(assignment, f"if {name} is not None:\n    {indented}")


def close_figure(lead: Lead) -> Iterator[Patch]:
    if "Gcf.figs" not in (lead.finding.holder or ""):
        return
    scopes = [(source, source.scope_of(call)) for source, call in lead.nodes(cst.Call)]
    made = [
        (source, call)
        for source, scope in scopes
        for call in inside(scope, cst.Call)
        if last_name(call.func) in _MAKES_FIGURE and source.scope_of(call) is scope
    ]
    shows = any(last_name(call) == "show" for s in lead.files for call in s.all(cst.Call))
    effect = "A closed figure no longer appears in show()." if shows else None
    for source, call in made[:1]:
        binding = _binding(source, call)
        figure = source.code(binding.target) if binding else ""
        edits = Edits(source)
        close = f"{edits.module('matplotlib.pyplot')}.close({figure})"
        # A figure is full of cycles, and large for the few objects that the collector counts.
        _at_end_of_block(edits, call, f"{close}\n{edits.module('gc')}.collect()")
        yield Patch("close_figure", "Close each figure, and collect it.", effect, [edits])


def _handler(source: Source, call: cst.Call) -> tuple[Binding | None, str]:
    assert isinstance(call.func, cst.Attribute)
    logger, name = source.code(call.func.value), last_name(call.args[0].value)
    assignments = inside(source.scope_of(call), cst.Assign)
    bindings = [_binding(source, a.value) for a in assignments if name in source.assigned_in(a)]
    return next(iter(bindings), None), f"{logger}.removeHandler({{0}})\n{{0}}.close()"


def _closing_method(lead: Lead, name: str) -> str | None:
    if name in ("Pool", "ThreadPool"):
        return "close"
    if name.endswith("PoolExecutor"):
        return "shutdown"
    kinds = [kind for s in lead.files for kind in s.all(cst.ClassDef) if kind.name.value == name]
    methods = {method.name.value for kind in kinds for method in inside(kind, cst.FunctionDef)}
    return next((method for method in _CLOSING_METHODS if method in methods), None)


def _opened(lead: Lead) -> Iterator[tuple[str, Binding | None, str]]:
    """What is opened, its name in the code, and how to release it."""
    cause, holder = lead.finding.cause, lead.holder_name
    for source, call in lead.nodes(cst.Call):
        name, binding = last_name(call.func), _binding(source, call)
        method = _closing_method(lead, name)
        if name == "addHandler" and holder == "handlers" and isinstance(call.func, cst.Attribute):
            yield "handler", *_handler(source, call)
        elif name.startswith("register_") and name.endswith("hook") and "hooks" in holder:
            yield "hook", binding, "{0}.remove()"
        elif name == "SharedMemory" and cause == "shared_memory_leak":
            if "create" in names_in(call):
                yield "segment", binding, "{0}.unlink()"
        elif name == "open" and cause == "fd_leak":
            yield "file", binding, "{0}.close()"
        elif cause in ("thread_leak", "process_leak", "fd_leak") and method:
            yield name, binding, f"{{0}}.{method}()"


def release(lead: Lead) -> Iterator[Patch]:
    for what, made, template in _opened(lead):
        binding = made and _in_caller(lead, made)
        if edits := binding and _releasing(binding, template.format):
            effect = f"Code that still relies on an earlier {what} will find it gone."
            yield Patch("release", f"Release each {what} when its turn is over.", effect, [edits])
            return

"""Release what each step opens: a handler, a hook, a segment, a worker."""

from collections.abc import Iterator
from typing import NamedTuple

import libcst as cst

from stanch.treat.editing.patch import Edits, Patch
from stanch.treat.editing.source import LEAVES_BLOCK, Source, inside, last_name, names_in
from stanch.treat.leak_context import LeakContext

_CLOSING_METHODS = ("close", "shutdown", "stop", "terminate")
_ALLOCATING = ("malloc", "calloc", "strdup")
_KEEPS_NO_POINTER = ("memset", "memmove", "memcpy", "string_at", "free")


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


def _in_caller(leak: LeakContext, binding: Binding) -> Binding | None:
    """Return the caller's binding if the function returns the resource, or else this one."""
    function = binding.source.scope_of(binding.assignment)
    returned = [r.value for r in inside(function, cst.Return) if r.value]
    if not isinstance(function, cst.FunctionDef) or not any(
        map(binding.target.deep_equals, returned)
    ):
        return binding
    for source, call in leak.nodes(cst.Call):
        if last_name(call) == function.name.value and (found := _binding(source, call)):
            return found
    return None


def at_end_of_block(edits: Edits, node: cst.CSTNode, name: str, code: str) -> Edits | None:
    last = edits.source.block_of(node)[-1]
    if not (isinstance(last, cst.SimpleStatementLine) and isinstance(last.body[-1], LEAVES_BLOCK)):
        return edits.after(last, code)
    return None if name in names_in(last) else edits.before(last, code)


def _releasing(binding: Binding, method: str) -> Edits | None:
    """Release a resource at the end of its block if used only there, or else when replaced."""
    source, assignment, target = binding
    edits, name = Edits(source), source.code(target)
    code, block = f"{name}.{method}()", source.block_of(assignment)
    if isinstance(target, cst.Attribute):
        earlier = f'getattr({source.code(target.value)}, "{target.attr.value}", None)'
        return edits.before(assignment, f"if {earlier} is not None:\n    {code}")
    later = block[block.index(source.statement_of(assignment)) :]
    uses = [n for n in inside(source.scope_of(assignment), cst.Name) if n.value == name]
    is_local = all(any(above in later for above in source.ancestors(use)) for use in uses)
    if is_local:
        return at_end_of_block(edits, assignment, name, code)
    loops = source.loops_around(assignment)
    if not loops:
        return None
    if not any(source.line_of(use) < source.line_of(loops[-1]) for use in uses):
        edits.before(loops[-1], f"{name} = None")
    return edits.before(assignment, f"if {name} is not None:\n    {code}")


def remove_handlers(leak: LeakContext) -> Iterator[Patch]:
    for source, call in leak.nodes(cst.Call) if leak.holder_name == "handlers" else ():
        if isinstance(call.func, cst.Attribute) and last_name(call) == "addHandler":
            edits, logger, kind = Edits(source), source.code(call.func.value), leak.item_type
            old = edits.unused("earlier")
            code = (
                f"for {old} in {logger}.handlers[:]:\n"
                f'    if type({old}).__name__ == "{kind}":\n'
                f"        {logger}.removeHandler({old})\n"
                f"        {old}.close()"
            )
            summary, effect = f"Close the earlier {kind}.", f"Only the newest {kind} gets records."
            yield Patch("remove_handlers", summary, effect, [edits.before(call, code)])
            return


def unregister_loggers(leak: LeakContext) -> Iterator[Patch]:
    """Make loggers directly, since `getLogger` keeps one for every name that it is given."""
    for source in leak.files("getLogger") if leak.holder_name == "loggerDict" else ():
        edits = Edits(source)
        for call in source.all(cst.Call):
            name = call.args[0].value if call.args and last_name(call) == "getLogger" else None
            if name and names_in(name) - {"__name__"}:
                edits.rewrite(call.func, f"{edits.module('logging')}.Logger")
        if edits.changes:
            effect = "Its records no longer reach the root logger, and its name no longer finds it."
            yield Patch("own_logger", "Make each logger without registering it.", effect, [edits])
            return


def _closing_method(leak: LeakContext, name: str) -> str | None:
    if name in ("Pool", "ThreadPool"):
        return "close"
    if name.endswith("PoolExecutor"):
        return "shutdown"
    kinds = [
        kind for s in leak.files(name) for kind in s.all(cst.ClassDef) if kind.name.value == name
    ]
    methods = {method.name.value for kind in kinds for method in inside(kind, cst.FunctionDef)}
    # A library's writer, vector environment or client is assumed to have a `close` method.
    of_a_library = "close" if not kinds and name[:1].isupper() and name != "Thread" else None
    return next((method for method in _CLOSING_METHODS if method in methods), of_a_library)


def _calls_near(leak: LeakContext) -> list[tuple[Source, cst.Call]]:
    """Return the calls on the leak's lines, and for hooks all calls in the same functions."""
    # A hook's memory is allocated long after the call that registers it.
    calls = list(leak.nodes(cst.Call))
    for source, call in list(calls) if "hooks" in leak.holder_name else ():
        calls += [(source, other) for other in inside(source.scope_of(call), cst.Call)]
    return calls


def _opened(leak: LeakContext) -> Iterator[tuple[str, Source, cst.Call, str]]:
    """Yield what is opened, the call that opens it, and the method that releases it."""
    cause, holder = leak.finding.cause, leak.holder_name
    keeping = [line for line in leak.lines if line.role == "keeps"]
    keepers = [call for _, call in leak.nodes(cst.Call, keeping)]
    for source, call in _calls_near(leak):
        name = last_name(call.func)
        method = _closing_method(leak, name)
        is_hook = name.startswith("register_") and name.endswith("hook")
        if is_hook and ("hooks" in holder or (call in keepers and not leak.store)):
            yield "hook", source, call, "remove"
        elif name == "SharedMemory" and cause == "shared_memory_leak":
            if "create" in names_in(call):
                yield "segment", source, call, "unlink"
        elif name == "open" and cause == "fd_leak":
            yield "file", source, call, "close"
        elif cause in ("thread_leak", "process_leak", "fd_leak") and method:
            yield name, source, call, method


def _naming_and_releasing(source: Source, call: cst.Call, method: str) -> Edits | None:
    """Give a name to a handle that the code throws away, and release it at the block's end."""
    edits, statement = Edits(source), source.parent(call)
    name = edits.unused("handle")
    if not isinstance(statement, cst.Expr):
        return None
    # The call ends its block, as in a loop over layers.
    if source.statement_of(call) is source.block_of(call)[-1]:
        loops = source.loops_around(call)
        if not loops or loops[0] is source.block_of(loops[0])[-1]:
            return None
        every = edits.unused("handles")
        edits.before(loops[0], f"{every} = []").rewrite(call, f"{every}.append({{it}})")
        return at_end_of_block(
            edits, loops[0], every, f"for {name} in {every}:\n    {name}.{method}()"
        )
    edits.change(statement, lambda old: cst.Assign([cst.AssignTarget(cst.Name(name))], old.value))
    return at_end_of_block(edits, call, name, f"{name}.{method}()")


def release(leak: LeakContext) -> Iterator[Patch]:
    for what, source, call, method in _opened(leak):
        if made := _binding(source, call):
            binding = _in_caller(leak, made)
            edits = _releasing(binding, method) if binding else None
        else:
            edits = _naming_and_releasing(source, call, method)
        if edits:
            effect = f"Code or a process that uses the {what} after that will find it gone."
            yield Patch("release", f"Release each {what} when its turn is over.", effect, [edits])
            return


def replace_hook(leak: LeakContext) -> Iterator[Patch]:
    """Remove each hook when the next is registered, since it may be needed until then."""
    hooks = [(source, call) for what, source, call, _ in _opened(leak) if what == "hook"]
    all_edits = []
    for source, call in dict.fromkeys(hooks):
        if isinstance(call.func, cst.Attribute) and not inside(call.func.value, cst.Call):
            all_edits.append(edits := Edits(source))
            name, newest = edits.unused("replacing"), edits.unused("newest_hooks")
            lines = [f"def {name}(key, handle):", f"    if key in {newest}:"]
            lines += [f"        {newest}[key].remove()", f"    {newest}[key] = handle"]
            edits.opening += [f"{newest} = {{}}", "\n".join(["\n", *lines, "    return handle"])]
            key = f"(id({source.code(call.func.value)}), {source.line_of(call)})"
            edits.rewrite(call, f"{name}({key}, {{it}})")
    if all_edits:
        effect = "Only the newest hook from that line runs."
        yield Patch(
            "replace_hook", "Remove the hook that each new one replaces.", effect, all_edits
        )


def free_block(leak: LeakContext) -> Iterator[Patch]:
    """Free a C block from ctypes, if it is only copied. Any other use might keep the pointer."""
    for source, call in leak.nodes(cst.Call) if leak.finding.cause == "native_leak" else ():
        made = _binding(source, call) if last_name(call.func) in _ALLOCATING else None
        if not (
            made and isinstance(made.target, cst.Name) and isinstance(call.func, cst.Attribute)
        ):
            continue
        name, edits = made.target.value, Edits(source)
        uses = [n for n in inside(source.scope_of(call), cst.Name) if n.value == name]
        arguments = [source.parent(use) for use in uses if use is not made.target]
        users = [source.parent(each) for each in arguments if isinstance(each, cst.Arg)]
        if sum(last_name(user) in _KEEPS_NO_POINTER for user in users) < len(arguments):
            continue
        for user in users:
            if last_name(user) == "free":  # Some branch frees it already, so avoid a double free.
                edits.after(user, f"{name} = None")
        ctypes, library = edits.module("ctypes"), source.code(call.func.value)
        code = f"{library}.free({ctypes}.cast({name}, {ctypes}.c_void_p))"
        if at_end_of_block(edits, call, name, code):
            effect = f"It must be this library's `free` that goes with its `{last_name(call)}`."
            yield Patch("free", f"Free `{name}` once it has been copied.", effect, [edits])
            return

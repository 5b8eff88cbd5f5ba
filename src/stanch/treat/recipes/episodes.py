"""End an episode that would go on for ever."""

from collections.abc import Iterator

import libcst as cst

from stanch.treat.editing.patch import Edits, Patch
from stanch.treat.editing.source import Source, inside, last_name
from stanch.treat.leak_context import LeakContext

_SECONDS_AN_EPISODE = 4
_STEPS_IN_A_LIBRARY = 200  # The library also keeps a hundred finished episodes.
# By the length of `step`'s result, this is the index of Gymnasium's `truncated` or Gym's `done`.
_FLAG_IN_RESULT_OF = {5: 3, 4: 2}


def _wrap_environment(leak: LeakContext, steps: int) -> Iterator[Edits]:
    for source in leak.files("make"):
        for call in source.all(cst.Call):
            library, _, function = source.code(call.func).partition(".")
            if library in ("gym", "gymnasium") and function == "make":
                above = source.parent(call)
                # The wrapper goes around an attribute such as `.unwrapped`, too.
                made = above if isinstance(above, cst.Attribute) else call
                yield Edits(source).rewrite(made, f"{library}.wrappers.TimeLimit({{it}}, {steps})")


def _first_statement(function: cst.FunctionDef) -> cst.CSTNode:
    statements = inside(function.body, cst.BaseStatement)
    return statements[function.get_docstring() is not None and len(statements) > 1]


def _flags(source: Source, step: cst.FunctionDef) -> Iterator[cst.BaseExpression]:
    for result in inside(step, cst.Return):
        parts = result.value.elements if isinstance(result.value, cst.Tuple) else ()
        if source.scope_of(result) is step and len(parts) in _FLAG_IN_RESULT_OF:
            flag = parts[_FLAG_IN_RESULT_OF[len(parts)]].value
            of_all = [
                e.value for e in inside(flag, cst.DictElement) if "__all__" in source.code(e.key)
            ]
            yield from of_all or [flag]


def _count_in_environment(leak: LeakContext, steps: int) -> Iterator[Edits]:
    for source in leak.files("def step"):
        for kind in source.all(cst.ClassDef):
            methods = {
                method.name.value: method
                for method in inside(kind, cst.FunctionDef)
                if source.scope_of(method) is kind and isinstance(method.body, cst.IndentedBlock)
            }
            if not {"step", "reset"} <= methods.keys():
                continue
            edits = Edits(source)
            age = f"self.{edits.unused('steps_in_episode')}"
            edits.before(_first_statement(methods["reset"]), f"{age} = 0")
            edits.before(_first_statement(methods["step"]), f"{age} += 1")
            for flag in _flags(source, methods["step"]):
                if last_name(flag) != "True":
                    also = "" if last_name(flag) == "False" else "{it} or "
                    edits.rewrite(flag, f"{also}{age} >= {steps}")
            if edits.changes:
                yield edits


def truncate(leak: LeakContext) -> Iterator[Patch]:
    if leak.finding.cause != "unbounded_episode" or leak.holder is None:
        return
    is_own_list = leak.holder.is_container and not leak.holder.node.episode
    steps = leak.items_in(_SECONDS_AN_EPISODE) if is_own_list else _STEPS_IN_A_LIBRARY
    for all_edits in (_count_in_environment(leak, steps), _wrap_environment(leak, steps)):
        for edits in list(all_edits)[:2]:
            effect = "The agent trains on shorter episodes. Choose your own number."
            yield Patch("truncate", f"End each episode after {steps:,} steps.", effect, [edits])

"""The patches that can be cleared. Each function raises Doubt, or says why nothing can differ."""

import ast
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from stanch.treat.clearance import rules
from stanch.treat.clearance.following import ANY_KEY, Follower, Held, Step
from stanch.treat.clearance.mentions import Doubt
from stanch.treat.evidence.project import Project, Use

# Besides an attribute, these are the ways to tie an object's life to an autograd graph's.
_TIES_TO_A_GRAPH = {
    *("weakref", "__del__", "setattr", "Function", "saved_tensors_hooks"),
    *("register_hook", "register_prehook", "register_full_backward_hook", "register_backward_hook"),
    *("register_full_backward_pre_hook", "grad_fn", "torch.utils.checkpoint.checkpoint"),
}
_CLONES_OF_STATE = re.compile(
    r"\{(\w+): (\w+)(\.detach\(\)|\.cpu\(\))*\.clone\(\)(\.detach\(\)|\.cpu\(\))* "
    r"for \(?\1, \2\)? in [\w.]+\.state_dict\(\)\.items\(\)\}"
)
_UNSEEN = "gives a value that stanch cannot trace to where it is made"


class Clearance(NamedTuple):
    doubt: str | None
    grounds: str = ""


def clear(project: Project, shape: Callable[[Follower], str]) -> Clearance:
    follower = Follower(project)
    try:
        grounds = shape(follower)
        follower.check_classes()
    except Doubt as doubt:
        return Clearance(str(doubt))
    except RecursionError:
        return Clearance("Its value goes through too many places to follow.")
    return Clearance(None, grounds)


def detached(values: list[Use], follower: Follower) -> str:
    for value in values:
        if follower.origins.is_surely(value, "scalar"):
            continue
        is_added = isinstance(value.code.parent(value.node), ast.AugAssign)
        births = [] if is_added else _new_tensors(value, follower)
        firsts = (birth for birth in births if not isinstance(birth.node, ast.AugAssign))
        is_dense = all(map(follower.origins.is_one_number, firsts))
        for birth in births:
            follower.follow(birth, Held(rules.LET_GO if is_dense else rules.LET_GO_UNWRITTEN))
        follower.follow(value, Held(rules.DERIVED if births == [value] else rules.DETACHED))
    _check_graphs_hold_only_data(follower)
    return "Every use of what is kept ends in a plain number, so none can need its graph."


def as_numbers(values: list[Use], follower: Follower) -> str:
    follower.turns = {value.node: rules.NUMBER for value in values}
    for value in values:
        for birth in _new_tensors(value, follower):
            if not follower.origins.is_one_number(birth):
                raise Doubt(birth, "may give more than one number")
            follower.follow(birth, Held(rules.UNWRITTEN))
        follower.follow(value, Held(rules.NUMBER))
        _check_runs_as_written(value, follower)
    _check_graphs_hold_only_data(follower)
    return "Nothing writes to the tensor, and what is kept is used only as a number, if at all."


def _check_runs_as_written(value: Use, follower: Follower) -> None:
    """Check that only the job calls this code. Under `vmap` or a tracer, `.item()` fails."""
    waiting = [value]
    for code, node in waiting:
        if not isinstance(scope := code.scope_of(node), ast.Module):
            calls = follower.names.callers(Use(code, scope))
            waiting += [call for call in calls if call not in waiting]


def _new_tensors(value: Use, follower: Follower) -> list[Use]:
    """Return the places that make the value, except those that make a plain number."""
    origins, found = follower.origins, []
    for birth in follower.names.births(value):
        if not origins.made(birth):
            raise Doubt(birth, _UNSEEN)
        if not origins.is_surely(birth, "scalar"):
            found.append(birth)
    return found


def _check_graphs_hold_only_data(follower: Follower) -> None:
    """Check that nothing is tied to a graph, since it would be freed sooner with the graph."""
    problem = "may tie something to a graph, which would now be freed sooner"
    follower.names.forbid(_TIES_TO_A_GRAPH, problem)
    for code in follower.names.project.files:
        for target in code.all(ast.Attribute):
            is_own = getattr(target.value, "id", "") == "self" or code.dotted(target)
            if isinstance(target.ctx, ast.Store) and not is_own:
                statement = code.parent(target)
                value = Use(code, getattr(statement, "value", None) or statement)
                maker = follower.names.library_name(Use(code, getattr(value.node, "func", target)))
                is_data = follower.origins.made(value) or follower.names.library_name(value)
                is_layer = maker.startswith(("torch.nn.", "torch.device"))
                if not (
                    is_data
                    or is_layer
                    or isinstance(statement, ast.AugAssign)
                    or follower.origins.is_surely(value, "scalar")
                ):
                    raise Doubt(Use(code, statement), problem)


def copied(values: list[Use], follower: Follower) -> str:
    origins, bases = follower.origins, []
    for value in (each for each in values if not origins.is_surely(each, "scalar")):
        is_packed, waiting = True, [value]
        for view in waiting:
            for birth in follower.names.births(view):
                if whole := origins.viewed(birth):
                    index = getattr(birth.node, "slice", None)
                    is_packed &= not isinstance(index, ast.Tuple) and not getattr(
                        index, "step", None
                    )
                    waiting += [] if whole in waiting else [whole]
                elif not (kinds := origins.made(birth)):
                    raise Doubt(birth, _UNSEEN)
                elif not all(kind.is_packed for kind in kinds):
                    raise Doubt(
                        birth, "may be laid out otherwise than its copy, and so round otherwise"
                    )
                elif not origins.is_surely(birth, "scalar"):
                    bases.append(birth)
        rule = rules.PACKED_COPY if is_packed else rules.STRIDED_COPY
        if origins.is_surely(value, "numpy"):
            follower.turns[value.node] = rule._replace(ends=rule.ends | {"repr"})
        else:
            follower.turns[value.node] = rules.for_tensors(rule)
            follower.names.forbid({"inference_mode"}, "changes what a clone can be used for")
            _check_graphs_hold_only_data(follower)
    for start in (*bases, *(value for value in values if value.node in follower.turns)):
        follower.follow(start, Held(rules.UNWRITTEN))
    return "The array is new, and from here on it and its slices are only read."


def trimmed(depth: str, containers: list[Use], follower: Follower) -> str:
    """Clear `del container[:-depth]`, where `depth` is a number or the code of a read's depth."""
    for container in containers:
        follower.adopt(container, Held(rules.WINDOW, shared_from=0))
    steps, items = follower.steps.get(rules.WINDOW, []), []
    for code, birth in follower.adopted.get(rules.WINDOW, []):
        if not isinstance(birth, ast.List):
            raise Doubt(Use(code, birth), "may be no list")
        items += [Use(code, part) for part in birth.elts]
    reaches = {step: _reach_of(step, follower) for step in steps if step.operation in ("[]", "len")}
    named = (count for step, count in reaches.items() if f"-{depth}" in ast.unparse(step.result))
    kept = int(depth) if depth.isdigit() else min(named, default=0)
    for step, count in reaches.items():
        if count > kept:
            raise Doubt(Use(step.use.code, step.result), rules.WINDOW.danger)
    _let_go([*items, *_put_in_by(steps)], follower)
    return f"No code looks further back than {kept:,}, and the items that go are plain data."


def _reach_of(step: Step, follower: Follower) -> int:
    """Return how many items must be kept for the step to give the same result."""
    code, beyond = step.use.code, 0
    match step.result if step.operation == "[]" else code.parent(step.result):
        case ast.Subscript(slice=ast.UnaryOp(op=ast.USub(), operand=count)):
            pass
        case ast.Subscript(
            slice=ast.Slice(lower=ast.UnaryOp(op=ast.USub(), operand=count), upper=None, step=None)
        ) if step.operation == "[]":
            pass
        case ast.Compare(left=left, ops=[op], comparators=[count]) if left is step.result:
            beyond = not isinstance(op, ast.GtE | ast.Lt)
        case _:
            raise Doubt(Use(code, step.result), "may depend on its older items")
    numbers = {getattr(n, "value", n) for _, n in follower.names.births(Use(code, count))}
    if len(numbers) != 1 or type(number := numbers.pop()) is not int or number + beyond < 1:
        raise Doubt(Use(code, count), "is no fixed number, so it may reach items that are gone")
    return number + beyond


def _put_in_by(steps: list[Step]) -> list[Use]:
    found = []
    for name, (code, _), result in steps:
        if name in ("append", "extend"):
            found += [Use(code, given) for given in vars(result)["args"]]
        elif name in ("[]=", "+="):
            statement = code.parent(result) if name == "[]=" else result
            found.append(Use(code, getattr(statement, "value", statement)))
    return found


def _let_go(items: list[Use], follower: Follower) -> None:
    """Check that the items and all that they hold are plain data, and so safe to free sooner."""
    origins, has_tensors = follower.origins, False
    for item in items:
        for birth in follower.names.births(item):
            code, node = birth
            kinds = {kind.of for kind in origins.kinds(birth)}
            parts: Sequence[ast.AST] = []
            match node:
                case _ if kinds == {"scalar"}:
                    continue
                case ast.List(elts=parts) | ast.Tuple(elts=parts):
                    pass
                case ast.Dict(keys=keys, values=values) if all(keys):
                    parts = [*filter(None, keys), *values]
                case _ if _is_copy_of_state(birth, follower):
                    follower.follow(birth, Held(rules.LET_GO, (ANY_KEY,)))
                case ast.Call(func=ast.Attribute(value=array, attr="tolist")):
                    parts = [array]
                case _ if whole := origins.viewed(birth):
                    parts = [whole.node]
                case _ if "other" in kinds or isinstance(node, ast.AugAssign):
                    raise Doubt(birth, "may give more than plain data, which would be freed sooner")
            has_tensors |= "torch" in kinds
            follower.follow(birth, Held(rules.LET_GO))
            more = [Use(code, part) for part in parts] + _put_in_by(
                follower.steps.get(rules.LET_GO, [])
            )
            items += [each for each in dict.fromkeys(more) if each not in items]
    if has_tensors:
        _check_graphs_hold_only_data(follower)


def _is_copy_of_state(birth: Use, follower: Follower) -> bool:
    if any(map(follower.names.is_member, ("state_dict", "get_extra_state"))):
        return False
    match birth.node:
        case ast.Call(func=func, args=[ast.Call(func=ast.Attribute(attr="state_dict"), args=[])]):
            return follower.names.library_name(Use(birth.code, func)) == "copy.deepcopy"
    return bool(_CLONES_OF_STATE.fullmatch(ast.unparse(birth.node)))


def is_surely(project: Project, value: Use, library: str) -> bool:
    """Return whether the value is always of that kind, so that its methods can be called."""
    try:
        return Follower(project).origins.is_surely(value, library)
    except RecursionError:
        return False

"""Where a holder's value goes, judged by names alone, and so generously."""

import re

import libcst as cst

from stanch.treat.lead import Lead
from stanch.treat.source import Source, inside, last_name, names_in

_DIFFERENTIATING = re.compile("backward|grad|optim|scaler|minimize|step|update|train|learn")
_READS_NO_ITEM = {"append", "appendleft", "clear"}


def _passed_on(source: Source, names: set[str]) -> set[str]:
    """The names that one step of the code gives any of these to."""
    found: set[str] = set()
    functions = source.all(cst.FunctionDef)
    for statement in source.all(cst.BaseSmallStatement):
        read = statement.value if isinstance(statement, cst.Assign) else statement
        if names_in(read) & names:
            found |= source.assigned_in(statement)
            scope = source.scope_of(statement)
            hands_out = isinstance(statement, cst.Return) or inside(statement, cst.Yield)
            if hands_out and isinstance(scope, cst.FunctionDef):
                found.add(scope.name.value)
    for loop in source.all(cst.For):
        found |= names_in(loop.target) if names_in(loop.iter) & names else set()
    for named in source.all(cst.NamedExpr):
        found |= names_in(named.target) if names_in(named.value) & names else set()
    for call in source.all(cst.Call):
        if any(names_in(argument) & names for argument in call.args):
            called = [f for f in functions if f.name.value == last_name(call)]
            found |= {p.name.value for f in called for p in inside(f.params, cst.Param)}
            if isinstance(call.func, cst.Attribute):
                found.add(last_name(call.func.value))
    return found - {"", "self"}


def may_be_differentiated(lead: Lead) -> bool:
    names, sources = {lead.holder_name}, lead.files_that_mention(lead.holder_name)
    sources = list(dict.fromkeys(sources + lead.files))
    while more := {name for source in sources for name in _passed_on(source, names)} - names:
        names |= more
    calls = [call for source in sources for call in source.all(cst.Call)]
    if any(_DIFFERENTIATING.search(last_name(call)) and names_in(call) & names for call in calls):
        return True
    # A trainer such as Lightning's differentiates what these return.
    return bool(names & {"training_step", "forward", "compute_loss", "loss"})


def has_items_read(lead: Lead) -> bool:
    for source in lead.files_that_mention(lead.holder_name):
        for name in source.all(cst.Name):
            if name.value == lead.holder_name and _reads_items(source, name):
                return True
    return False


def _reads_items(source: Source, name: cst.Name) -> bool:
    use: cst.CSTNode = name
    if isinstance(above := source.parent(use), cst.Attribute) and above.attr is name:
        use = above
    match source.parent(use):
        case cst.AssignTarget():
            return False
        case cst.AnnAssign(target=target):
            return target is not use
        case cst.Attribute(attr=method):
            return method.value not in _READS_NO_ITEM
        case cst.Arg() as argument:
            return last_name(source.parent(argument)) != "len"
    return True

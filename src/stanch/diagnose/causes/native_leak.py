"""Native code allocates memory that no Python object accounts for."""

from collections.abc import Iterator
from dataclasses import replace

from stanch.diagnose.case import Case, ProcessCase
from stanch.diagnose.causes._calls import TRY_A_RELEASE, with_its_call
from stanch.diagnose.claims import Claim, Excuse, Explanation
from stanch.diagnose.findings import finding_from
from stanch.diagnose.growth import Growth
from stanch.diagnose.holders import SnapshotTree
from stanch.diagnose.natives import culprit_in, heaviest_stack
from stanch.diagnose.thresholds import ceilings, unheld
from stanch.recording.events import Owner
from stanch.units import format_duration, format_part

_FOREIGN_CALL = "A C function called through ctypes or cffi"


def _caller(library: str) -> str:
    if library.startswith(("libffi", "_ctypes", "_cffi")):
        return _FOREIGN_CALL
    return library or "Native code"


def _allowing_for_known_cache(case: Case, growth: Growth, claim: Explanation) -> Explanation:
    """Leave a known native cache undecided for a while, since its capacity cannot be read."""
    is_known = any(known.kind == "harmless" for known in finding_from(case, claim).known)
    if not is_known or growth.age >= ceilings.BENEFIT_OF_THE_DOUBT_SECONDS:
        return claim
    return replace(
        claim,
        verdict="undecided",
        why=f"{claim.why} It may be a known cache that is still filling.",
        advice="Let the job run longer, and see whether it levels off.",
    )


def _owned(
    claim: Explanation, tree: SnapshotTree, owner: Owner, caller: str, amount: str
) -> Explanation:
    when = f"in a snapshot at {format_duration(tree.time)} freed {amount} that this line had taken"
    if owner.key is None:
        return replace(
            claim,
            cause="container_growth",
            holder=owner.expression,
            why=f"{caller} allocates memory for a cache that nothing limits. Each call of this "
            "line looks new to that cache.",
            proof=f"Emptying it {when}.",
            advice="Make the operation or function once, outside the loop, and call that.",
        )
    kind = tree.nodes[owner.key].type
    return replace(
        claim,
        holder=tree.path(owner.key),
        holder_detail=kind,
        why=f"{caller} allocates memory that belongs to this {kind}. It is freed only along "
        "with that object, which is used again and again.",
        proof=f"Destroying it {when}.",
        advice=f"Make a new `{owner.expression}` each time, or now and then.",
    )


def _with_its_owner(
    process: ProcessCase, growth: Growth, claim: Explanation, caller: str
) -> Explanation:
    """Name the owner that any of the last snapshots found, as an experiment can be cut short."""
    for tree in process.comparison.trees[::-1] if process.comparison else ():
        unowned = sum(tree.unowned[site] for site in growth.gains())
        for owner in tree.snapshot.owners:
            freed = sum(owner.sites.get(site, 0) for site in growth.gains())
            if freed > unheld.OWNED_SHARE * unowned and owner.key in (None, *tree.nodes):
                return _owned(claim, tree, owner, caller, format_part(freed, unowned))
    return claim


def _leak(case: Case, process: ProcessCase, growth: Growth) -> Explanation:
    sites = case.lines.sites(growth.gains())
    is_hint = bool(sites) and sites[0][0].native_thread
    hint = "A native thread allocates it; the line is what Python was doing then."
    culprit = culprit_in(heaviest_stack(case, growth))
    caller = _caller(sites[0][0].library if sites else "")
    caller = f"{culprit.function}, in {culprit.library}," if culprit else caller
    claim = Explanation(
        process=process,
        takes=[growth],
        growth=growth,
        cause="native_leak",
        why=f"{caller} allocates memory and does not free it. "
        "No Python object was found to hold it.",
        evidence=[hint] if is_hint else [],
        advice="Make the free, close or destroy call that belongs to this line, if there is one."
        + ("" if caller == _FOREIGN_CALL else f" {TRY_A_RELEASE}"),
    )
    claim = _with_its_owner(process, growth, claim, caller)
    # Large buffers look unowned when none of their few small objects happens to be a sample.
    return claim if claim.holder else with_its_call(case, growth, claim)


def explain(case: Case) -> Iterator[Claim]:
    for process in case.processes:
        for growth in process.unclaimed if process.is_fully_examined else ():
            trend = growth.trend if growth.kind == "unowned" else None
            if trend is None or not process.is_sure_without_holder(trend):
                continue
            if not process.size_confirms(trend):
                yield Excuse(process=process, takes=[growth])
            elif process.is_sure_without_holder(process.as_its_size_shows(trend)):
                yield _allowing_for_known_cache(case, growth, _leak(case, process, growth))

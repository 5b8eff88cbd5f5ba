"""Python objects stay alive that no Python object refers to."""

from collections import Counter

from stanch.diagnose.case import Case, Patient
from stanch.diagnose.growth import Growth, merged
from stanch.diagnose.trend import FLOOR
from stanch.recording.events import HolderNode

ORDER = 52
_SELF_CONTAINED = ("str", "bytes", "int", "float", "tuple")
_OWN_ONLY_PYTHONS_MEMORY = ("dict", "list", "set")


def _owner_of(case: Case, patient: Patient, buffers: Growth) -> HolderNode | None:
    """Only a sampled orphan leads to its buffer. The others' buffers look unowned."""
    gains = buffers.gains()
    lines = case.lines.innermost(gains)
    library = next((site.library for site, _ in case.lines.sites(gains)), "")
    is_pythons = not library or library.startswith(("python", "libpython"))
    cannot_own = _SELF_CONTAINED + (() if is_pythons else _OWN_ONLY_PYTHONS_MEMORY)
    for node in patient.series.snapshots[-1].nodes:
        may_own = node.orphan and node.instances > 1 and node.type not in cannot_own
        if may_own and case.lines.innermost(Counter(node.sites)) & lines:
            return node
    return None


def _suspect(case: Case, patient: Patient, growth: Growth) -> None:
    """A few samples show no trend yet, but Python's own count of objects keeps rising."""
    if growth.rate < FLOOR or growth.gains().total() < growth.noise:
        return
    if patient.blocks_confirm(growth.rate):
        case.report(
            patient,
            growth,
            verdict="undecided",
            cause="unknown",
            why="Small objects that nothing in Python refers to seem to pile up. Free space "
            "in the process can hide that from its size for a while.",
            advice="Let the job run longer.",
        )


def _explain(case: Case, patient: Patient) -> None:
    orphans = [g for g in patient.unclaimed if g.holder and g.holder.is_orphan]
    orphans.sort(key=lambda growth: -growth.rate)
    unowned = [g for g in patient.unclaimed if g.kind == "unowned" and g.trend]
    owners = {growth: node for growth in unowned if (node := _owner_of(case, patient, growth))}
    parts = [*owners, *orphans]
    if not parts:
        return
    growth = merged(parts)
    if not growth.trend and any(part.trend for part in parts):
        growth = max((part for part in parts if part.trend), key=lambda part: part.rate)
        growth = merged([growth])  # with no holder, since none is real
    if not growth.trend:
        _suspect(case, patient, growth)
        return
    if not (patient.size_confirms(growth.trend) or patient.blocks_confirm(growth.rate)):
        return
    patient.claim(parts.__contains__)
    if not patient.is_sure_without_holder(growth.trend):
        patient.unclaimed.append(Growth(growth.series, "unexamined", growth.shares))
        return
    roots = [g.holder.tree.lineage(g.holder.node.key)[0] for g in orphans if g.holder]
    orphan = [*owners.values(), *roots][0].type
    case.report(
        patient,
        growth,
        orphan=orphan,
        cause="refcount_leak",
        why=f"{orphan} objects pile up that nothing in Python refers "
        "to. Native code has taken a reference to each and not given it back.",
        advice="Look for a missing Py_DECREF, or a native container that keeps them, "
        "in the extension that these objects are passed to. Try its newest version.",
    )


def explain(case: Case) -> None:
    for patient in case.patients:
        if patient.is_fully_examined:
            _explain(case, patient)

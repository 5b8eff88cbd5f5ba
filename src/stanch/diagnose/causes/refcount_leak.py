"""Python objects stay alive that no Python object refers to."""

from stanch.diagnose.case import Case
from stanch.diagnose.growth import Growth, merged
from stanch.recording.events import Place

ORDER = 52
_SELF_CONTAINED = ("str", "bytes", "int", "float", "tuple")


def _is_orphaned(growth: Growth) -> bool:
    return growth.holder is not None and growth.holder.is_orphan


def explain(case: Case) -> None:
    def lines(growth: Growth) -> set[Place]:
        return {site.stack[0] for site, _ in case.lines.sites(growth.gains()) if site.stack}

    for patient in case.patients:
        orphans = sorted(filter(_is_orphaned, patient.unclaimed), key=lambda g: -g.rate)
        if not orphans or not patient.is_fully_examined:
            continue
        # Only a sampled object leads to its buffer; the others' buffers look unowned.
        owners = [g for g in orphans if g.holder and g.holder.node.type not in _SELF_CONTAINED]
        made_at = set().union(*map(lines, owners))
        buffers = [g for g in patient.unclaimed if g.kind == "unowned" and g.trend]
        parts = orphans + [growth for growth in buffers if lines(growth) & made_at]
        growth = merged(parts)
        if not growth.trend or not patient.size_confirms(growth.trend):
            continue
        patient.claim(parts.__contains__)
        holder = (owners or orphans)[0].holder
        assert holder is not None
        kind = holder.census.lineage(holder.node.key)[0].type
        case.report(
            patient,
            growth,
            cause="refcount_leak",
            why=f"{kind} objects pile up that nothing in Python refers to. Native code has "
            "taken a reference to each and not given it back.",
            advice="Look for a missing Py_DECREF, or a native container that keeps them, "
            "in the extension that these objects are passed to. Try its newest version.",
        )

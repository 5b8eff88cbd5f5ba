"""Unreachable cycles pile up because the collector does not get to them."""

from stanch.diagnose.case import Case
from stanch.units import MB, format_size

ORDER = 56
_LARGE_RATE, _LARGE_SIZE = 10 * MB / 60, 64 * MB


def explain(case: Case) -> None:
    for patient in case.patients:
        for growth in patient.claim(lambda g: g.kind == "garbage" and g.trend):
            snapshot = patient.series.snapshots[-1]
            freed = format_size(sum(snapshot.garbage.sites.values()))
            is_large = growth.rate > _LARGE_RATE or growth.values[-1] > _LARGE_SIZE
            if snapshot.collector_on and not is_large:
                continue  # small objects pile up between full collections in any job
            types = f" ({', '.join(snapshot.garbage.types)})" if snapshot.garbage.types else ""
            if snapshot.collector_on:
                reason = "the collector counts objects, not bytes, so it rarely gets to them"
                advice = "Call gc.collect() now and then"
            else:
                reason, advice = (
                    "the collector is off",
                    "Call gc.enable() or gc.collect()",
                )
            case.report(
                patient,
                growth,
                cause="cyclic_garbage",
                why=f"Unused objects{types} refer to each other in cycles, and {reason}.",
                proof=f"Collecting cycles in a snapshot of the job freed {freed}.",
                advice=f"{advice}, or break the cycle with a weakref.",
            )

"""Unreachable cycles pile up because the collector does not get to them."""

from collections.abc import Iterator

from stanch.diagnose.case import Case, ProcessCase
from stanch.diagnose.claims import Claim, Excuse, Explanation
from stanch.diagnose.growth import Growth
from stanch.diagnose.thresholds import containers, unheld
from stanch.units import format_size


def _piles_up(process: ProcessCase, growth: Growth) -> bool:
    """Return whether the garbage is a trend. Two snapshots cannot rule out a compiler's burst."""
    is_seen_enough = len(process.series.snapshots) >= containers.SNAPSHOTS_COMPARED
    return is_seen_enough or growth.values[-1] > unheld.GARBAGE_SIZE


def explain(case: Case) -> Iterator[Claim]:
    for process in case.processes:
        for growth in [g for g in process.unclaimed if g.kind == "garbage" and g.trend]:
            snapshot = process.series.snapshots[-1]
            freed = format_size(sum(snapshot.garbage.sites.values()))
            is_large = growth.rate > unheld.GARBAGE_RATE or growth.values[-1] > unheld.GARBAGE_SIZE
            if snapshot.collector_on and not is_large:
                yield Excuse(process=process, takes=[growth])
                continue
            if snapshot.collector_on and not _piles_up(process, growth):
                continue
            types = f" ({', '.join(snapshot.garbage.types)})" if snapshot.garbage.types else ""
            if snapshot.collector_on:
                reason = "the collector counts objects, not bytes, so it rarely gets to them"
                advice = "Call gc.collect() now and then"
            else:
                reason, advice = (
                    "the collector is off",
                    "Call gc.enable() or gc.collect()",
                )
            yield Explanation(
                process=process,
                takes=[growth],
                growth=growth,
                cause="cyclic_garbage",
                why=f"Unused objects{types} refer to each other in cycles, and {reason}.",
                proof=f"Collecting cycles in a snapshot of the job freed {freed}.",
                advice=f"{advice}, or break the cycle with a weakref.",
            )

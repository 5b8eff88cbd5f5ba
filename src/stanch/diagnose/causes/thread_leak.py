"""Threads are started and never end."""

from stanch.diagnose.case import Case, Patient
from stanch.diagnose.causes._counts import COUNT_CRITERIA, exhaustion
from stanch.diagnose.growth import merged
from stanch.diagnose.lines import distinct
from stanch.diagnose.trend import find_trend

ORDER = 30


def _pool_rate(patient: Patient) -> float:
    """Threads a second that existing pools add on their way to max_workers."""
    if patient.comparison is None:
        return 0
    first, last = patient.comparison.first.snapshot, patient.comparison.last.snapshot
    before = {counter.id: counter.count for counter in first.counters if counter.kind == "pool"}
    added = sum(c.count - before[c.id] for c in last.counters if c.id in before)
    return added / (last.time - first.time)


def explain(case: Case) -> None:
    for patient in case.patients:
        series = patient.series
        trend = find_trend(series.times, series.of(lambda usage: usage.threads), COUNT_CRITERIA)
        if trend is None or trend.is_dying_away or (series.last.sites and not patient.comparison):
            continue
        if _pool_rate(patient) > trend.rate / 2:
            patient.claim(lambda g: g.holder and g.holder.is_many)
            continue
        held = patient.claim(lambda g: g.holder and g.holder.is_many)
        held.sort(key=lambda growth: -growth.rate)
        growth = merged(held) if held else None
        holder = held[0].holder if held else None
        starts = case.lines.stack(series.last.thread_site, "causes")
        case.report(
            patient,
            growth,
            cause="thread_leak",
            bytes_per_second=growth.rate if growth else patient.unexplained_rate,
            lines=distinct(starts, case.lines_of(growth) if growth else []),
            holder=holder.heaviest_path if holder else None,
            holder_detail=f"in each of {holder.node.instances:,} threads" if holder else None,
            exhausts=exhaustion("threads", series.last.threads, series.process.thread_limit, trend),
            why=f"{trend.rate * 60:,.0f} more threads a minute are started than end. "
            "Each keeps its stack and its variables alive.",
            evidence=[f"The process has {series.last.threads:,} threads."],
            advice="Tell each thread to stop and join it, or reuse one thread or pool.",
        )

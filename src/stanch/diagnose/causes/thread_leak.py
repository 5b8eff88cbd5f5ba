"""Threads are started and never end."""

from collections.abc import Iterator

from stanch.diagnose.case import Case, ProcessCase
from stanch.diagnose.causes._counts import exhaustion
from stanch.diagnose.claims import Claim, Excuse, Explanation
from stanch.diagnose.growth import merged
from stanch.diagnose.lines import distinct
from stanch.diagnose.thresholds import resources
from stanch.diagnose.trend import find_trend


def _pool_rate(process: ProcessCase) -> float:
    """Return how many threads a second the existing pools add on their way to max_workers."""
    if process.comparison is None:
        return 0
    first, last = process.comparison.first.snapshot, process.comparison.last.snapshot
    before = {counter.id: counter.count for counter in first.counters if counter.kind == "pool"}
    added = sum(c.count - before[c.id] for c in last.counters if c.id in before)
    return added / (last.time - first.time)


def explain(case: Case) -> Iterator[Claim]:
    for process in case.processes:
        series = process.series
        trend = find_trend(
            series.times, series.of(lambda usage: usage.threads), resources.OF_COUNTS
        )
        if trend is None or trend.is_dying_away or (series.last.sites and not process.comparison):
            continue
        held = [g for g in process.unclaimed if g.holder and g.holder.is_many]
        if _pool_rate(process) > resources.POOL_SHARE * trend.rate:
            yield Excuse(process=process, takes=held)
            continue
        held.sort(key=lambda growth: -growth.rate)
        growth = merged(held) if held else None
        holder = held[0].holder if held else None
        starts = case.lines.stack(series.last.thread_site, "causes")
        yield Explanation(
            process=process,
            takes=held,
            growth=growth,
            cause="thread_leak",
            bytes_per_second=growth.rate if growth else process.unexplained_rate,
            lines=distinct(starts, case.lines_of(growth) if growth else []),
            holder=holder.heaviest_path if holder else None,
            holder_detail=f"in each of {holder.node.instances:,} threads" if holder else None,
            exhausts=exhaustion("threads", series.last.threads, series.process.thread_limit, trend),
            why=f"{trend.rate * 60:,.0f} more threads a minute are started than end. "
            "Each keeps its stack and its variables alive.",
            evidence=[f"The process has {series.last.threads:,} threads."],
            advice="Tell each thread to stop and join it, or reuse one thread or pool.",
        )

"""Files or sockets are opened and never closed."""

from collections.abc import Iterator

from stanch.diagnose.case import Case
from stanch.diagnose.causes._counts import exhaustion
from stanch.diagnose.claims import Claim, Explanation
from stanch.diagnose.growth import Growth
from stanch.diagnose.thresholds import resources
from stanch.diagnose.trend import find_trend


def _new_files(growth: Growth) -> int:
    holder = growth.holder
    if holder is None or not holder.is_container:
        return 0
    return holder.node.files - holder.states[0].node.files


def _come_with_other_growth(case: Case) -> bool:
    """Return whether processes or shared segments multiply too, which explains the descriptors."""
    first, last = (
        case.timeline.readings[len(case.timeline.readings) // 2],
        case.timeline.readings[-1],
    )
    more_processes = len(last.processes) - len(first.processes)
    more_segments = last.shared.segments - first.shared.segments
    return max(more_processes, more_segments) >= resources.FEWEST_WITH_DESCRIPTORS


def explain(case: Case) -> Iterator[Claim]:
    for process in case.processes:
        series = process.series
        trend = find_trend(
            series.times, series.of(lambda usage: usage.descriptors), resources.OF_COUNTS
        )
        if trend is None or trend.is_dying_away or _come_with_other_growth(case):
            continue
        if series.last.sites and not process.comparison:
            continue
        growth = max(process.unclaimed, key=_new_files, default=None)
        growth = growth if growth and _new_files(growth) > 0 else None
        if growth and growth.holder and growth.holder.ceiling:
            continue
        count, limit = series.last.descriptors, series.process.descriptor_limit
        yield Explanation(
            process=process,
            takes=[growth] if growth else [],
            growth=growth,
            cause="fd_leak",
            bytes_per_second=growth.rate if growth else process.unexplained_rate,
            exhausts=exhaustion("descriptors", count, limit, trend),
            why=f"{trend.rate * 60:,.0f} more files or sockets a minute are opened than closed.",
            evidence=[f"The process has {count:,} open descriptors."],
            advice="Close each one when you are done with it, and remove it from "
            "whatever holds it.",
        )

"""Child processes are started and never end. No single process need grow."""

from collections import Counter

import numpy as np

from stanch.diagnose.case import Case
from stanch.diagnose.causes._counts import COUNT_CRITERIA, exhaustion
from stanch.diagnose.trend import find_trend

ORDER = 70


def explain(case: Case) -> None:
    timeline = case.timeline
    counts = np.array([len(reading.processes) for reading in timeline.readings], float)
    trend = find_trend(timeline.times, counts, COUNT_CRITERIA)
    if trend is None or trend.is_dying_away:
        return
    recent = [p.process for p in case.patients if p.process.started >= trend.start]
    parents = Counter(process.parent for process in recent).most_common(1)
    parent = case.patient(parents[0][0] if parents else None)
    pipes = parent.claim(
        lambda growth: growth.holder and not growth.trend and growth.holder.node.files
    )
    count = int(counts[-1])
    case.report(
        parent,
        None,
        cause="process_leak",
        bytes_per_second=max(0, case.unexplained_rate(trend.start)),
        lines=case.lines.stack(parent.series.last.process_site, "causes"),
        holder=pipes[0].holder.path if pipes and pipes[0].holder else None,
        exhausts=exhaustion("processes", count, parent.process.thread_limit, trend),
        why=f"{trend.rate * 60:,.0f} more child processes a minute are started than end.",
        evidence=[f"The job has {count:,} processes."],
        advice="Close and join each worker, pool or environment when you are done with "
        "it, or reuse one.",
    )

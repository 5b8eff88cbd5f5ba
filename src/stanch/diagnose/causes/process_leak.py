"""Child processes are started and never end. No single process need grow."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from stanch.diagnose.case import Case
from stanch.diagnose.causes._counts import exhaustion
from stanch.diagnose.claims import Claim, Explanation
from stanch.diagnose.thresholds import resources
from stanch.diagnose.trend import find_trend


def explain(case: Case) -> Iterator[Claim]:
    timeline = case.timeline
    counts = np.array([len(reading.processes) for reading in timeline.readings], float)
    trend = find_trend(timeline.times, counts, resources.OF_COUNTS)
    if trend is None or trend.is_dying_away:
        return
    recent = [p.info for p in case.processes if p.info.started >= trend.start]
    parents = Counter(process.parent for process in recent).most_common(1)
    parent = case.process(parents[0][0] if parents else None)
    pipes = [g for g in parent.unclaimed if g.holder and not g.trend and g.holder.node.files]
    count = int(counts[-1])
    yield Explanation(
        process=parent,
        takes=pipes,
        cause="process_leak",
        bytes_per_second=max(0, case.unexplained_rate(trend.start)),
        lines=case.lines.stack(parent.series.last.process_site, "causes"),
        holder=pipes[0].holder.path if pipes and pipes[0].holder else None,
        exhausts=exhaustion("processes", count, parent.info.thread_limit, trend),
        why=f"{trend.rate * 60:,.0f} more child processes a minute are started than end.",
        evidence=[f"The job has {count:,} processes."],
        advice="Close and join each worker, pool or environment when you are done with "
        "it, or reuse one.",
    )

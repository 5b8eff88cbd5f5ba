"""Ray's gcs_server keeps a record of each task, up to a number that it is given."""

from collections.abc import Iterator

from stanch.diagnose.case import Case
from stanch.diagnose.claims import Claim, Excuse
from stanch.diagnose.thresholds import frameworks
from stanch.diagnose.trend import slope_between
from stanch.units import format_rate, format_size


def explain(case: Case) -> Iterator[Claim]:
    for process in case.processes:
        series, most_tasks = process.series, process.info.task_events_limit
        if most_tasks is None or most_tasks <= 0 or process.size_trend is None:
            continue
        allowance = most_tasks * frameworks.MOST_BYTES_A_TASK
        at_start = series.own[int(len(series.own) * frameworks.GCS_START_UP_SHARE)]
        if series.own[-1] - at_start > allowance:
            continue  # The records cannot be all of the growth.
        rate = slope_between(series.times, series.own, process.size_trend.lately)
        note = (
            f"gcs_server grows by {format_rate(process.size_trend.rate)}, which is usual: it "
            f"keeps a record of each task, up to {most_tasks:,} (task_events_max_num_task_in_gcs). "
            f"Those should stay under {format_size(allowance)}."
        )
        yield Excuse(process=process, note=note, settling_rate=max(rate, process.size_trend.rate))

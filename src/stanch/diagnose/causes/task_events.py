"""Ray's gcs_server keeps a record of each task, up to a number that it is given."""

from stanch.diagnose.case import Case
from stanch.diagnose.trend import slope_between
from stanch.units import KB, format_rate, format_size

ORDER = 67
_MOST_BYTES_A_TASK = 8 * KB  # docs/clusters.md has the measurement


def explain(case: Case) -> None:
    for patient in case.patients:
        series, most_tasks = patient.series, patient.process.task_events_limit
        if most_tasks is None or most_tasks <= 0 or patient.size_trend is None:
            continue
        allowance = most_tasks * _MOST_BYTES_A_TASK
        if series.own[-1] - series.own[len(series.own) // 20] > allowance:
            continue  # the records cannot be all of it
        rate = slope_between(series.times, series.own, patient.size_trend.lately)
        patient.settling_rate += max(rate, patient.size_trend.rate)
        case.notes.append(
            f"gcs_server grows by {format_rate(patient.size_trend.rate)}, which is usual: it "
            f"keeps a record of each task, up to {most_tasks:,} (task_events_max_num_task_in_gcs). "
            f"Those should stay under {format_size(allowance)}."
        )

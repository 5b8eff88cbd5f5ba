"""What a person builds up in a notebook, one cell after another, is no leak."""

from collections.abc import Iterator

from stanch.diagnose.case import Case, ProcessCase
from stanch.diagnose.claims import Claim, Excuse
from stanch.diagnose.growth import Growth
from stanch.diagnose.thresholds import phases
from stanch.diagnose.trend import Series, Trend, find_trend, slope_between
from stanch.recording.events import CELL


def _came_by_cells(starts: list[float], times: Series, values: Series, trend: Trend) -> bool:
    """Return whether cells began during the trend, and no one cell made it grow for long."""
    starts = [start for start in starts if start > trend.start]
    for begin, end in zip([trend.start, *starts], [*starts, trend.end + 1], strict=True):
        within = (begin <= times) & (times < end)
        if find_trend(times[within], values[within], phases.WITHIN_A_CELL):
            return False
    return bool(starts)


def _is_in_the_background(case: Case, growth: Growth) -> bool:
    """Return whether most growth is in a thread that a cell started, which runs on by itself."""
    sites = case.lines.sites(growth.gains())
    apart = sum(
        gain
        for site, gain in sites
        if site.in_user_code and not site.native_thread and len(site.stack) < phases.DEEPEST_STACK
        if not (site.stack[-1].function.startswith("<") and CELL in site.stack[-1].file)
    )
    return apart > sum(gain for _, gain in sites) / 2


def _explain(case: Case, process: ProcessCase, starts: list[float]) -> Iterator[Claim]:
    series = process.series
    growing = [growth for growth in process.unclaimed if growth.trend]
    built = [
        growth
        for growth in growing
        if growth.trend and _came_by_cells(starts, series.times, growth.values, growth.trend)
        if not _is_in_the_background(case, growth)
    ]
    rate = sum(growth.rate for growth in built)
    rest = series.own - sum(growth.values for growth in growing if growth not in built)
    for trend in filter(None, [find_trend(series.times, rest, phases.OF_A_KERNEL)]):
        if _came_by_cells(starts, series.times, rest, trend):
            rate = max(trend.rate, slope_between(series.times, rest, trend.start))
    if rate:
        note = f"What {process.info.name} has gained came cell by cell, and is no leak."
        yield Excuse(process=process, takes=built, note=note, settling_rate=rate)


def explain(case: Case) -> Iterator[Claim]:
    for process in case.processes:
        runs = case.timeline.recording.cell_runs
        if starts := [run.time for run in runs if run.process == process.info.id]:
            yield from _explain(case, process, starts)

"""Tells what a person builds up in a notebook, one cell after another, from one cell's leak."""

from stanch.diagnose.fit.life import Life, fit
from stanch.diagnose.measure.growth import Growth
from stanch.diagnose.thresholds import phases
from stanch.recording.events import CELL


def _is_in_the_background(growth: Growth) -> bool:
    """Return whether most growth is in a thread that a cell started, which runs on by itself."""
    apart = sum(
        growth.gains()[site.id]
        for site in growth.sites
        if site.in_user_code and not site.native_thread and len(site.stack) < phases.DEEPEST_STACK
        if not (site.stack[-1].function.startswith("<") and CELL in site.stack[-1].file)
    )
    return apart > growth.gains().total() / 2


def came_cell_by_cell(growth: Growth, life: Life) -> bool:
    """Return whether cells began while it grew, and no one cell made it grow for long."""
    series = growth.series
    runs = (run for run in series.recording.cell_runs if run.process == series.process.id)
    starts = [run.time for run in runs if life.start < run.time < life.end]
    if not starts or _is_in_the_background(growth):
        return False
    values = growth.gained_by(series.times)
    for begin, end in zip([life.start, *starts], [*starts, life.end + 1], strict=True):
        within = (begin <= series.times) & (series.times < end)
        if fit(series.times[within], values[within], phases.WITHIN_A_CELL):
            return False
    return True

"""Says how a growth has gone of late, by the work that the job did and not by the clock."""

from stanch.diagnose.fit.life import Life
from stanch.diagnose.judge.table import Course
from stanch.diagnose.measure.growth import Growth
from stanch.diagnose.thresholds.evidence import LEVEL_SECONDS
from stanch.diagnose.thresholds.growth import Demand


def _ran_since(growth: Growth, life: Life) -> bool:
    """Return whether the line that stores has run since the growth stopped."""
    holder = growth.holder
    if holder and not (holder.is_keyed or holder.turns_over or growth.total):
        return False  # Had the line run, a list that lets nothing go would be longer.
    # Free heap has no line of its own, so any work of the process counts.
    sites = list(growth.series.sites if growth.kind == "size" else growth.gains())
    least = max(LEVEL_SECONDS, life.cycle_seconds, life.seconds / Demand.steps)
    return growth.series.seconds_running(sites, life.end) >= least


def course_of(growth: Growth, life: Life) -> Course:
    if life.has_stopped:
        return "level at work" if _ran_since(growth, life) else "paused"
    return "dies away" if life.is_dying_away else "grows"

"""Says how a growth has gone of late, by the work that the job did and not by the clock."""

import numpy as np

from stanch.diagnose.fit.life import Life
from stanch.diagnose.fit.step_rate import slowing_of_work
from stanch.diagnose.judge.table import Course, Limit
from stanch.diagnose.measure.growth import Growth
from stanch.diagnose.thresholds.evidence import LEVEL_SECONDS
from stanch.diagnose.thresholds.growth import LEAST_FALL, TELLING_SHARE, TOLERANCE, Demand
from stanch.units import format_rate


def _ran_since(growth: Growth, life: Life) -> bool:
    """Return whether the line that stores has run for a while since, and added next to nothing."""
    holder = growth.holder
    if holder and not (holder.is_keyed or holder.has_let_go or growth.total):
        return False  # Had the line run, a list that lets nothing go would be longer.
    series, sites = growth.series, list(growth.gains())
    if growth.kind == "size":  # Free heap has no line, so all that were at work as it grew count.
        then = (life.lately < series.times) & (series.times <= life.end)
        sites = [site for site, values in series.sites.items() if np.ptp(values[then])]
    least = max(LEVEL_SECONDS, life.cycle_seconds, life.seconds / Demand.steps)
    seconds = series.seconds_running(sites, life.end)
    return seconds >= least and life.gain_since < TELLING_SHARE * life.rate * seconds


def course_of(growth: Growth, life: Life) -> Course:
    if life.has_stopped:
        return "level at work" if _ran_since(growth, life) else "paused"
    return "dies away" if life.is_dying_away else "grows"


def if_slowing(growth: Growth, life: Life) -> Limit | None:
    """Return a doubt if the growth has slowed by more than the job's work has."""
    least_fall = LEAST_FALL if life.is_dying_away else TOLERANCE
    if life.decay >= (1 - least_fall) * slowing_of_work(growth.series.snapshots):
        return None
    slowed = f"{format_rate(growth.rate)}, {life.decay:.0%} of its earlier rate"
    return Limit("open", f"Its growth has slowed to {slowed}. It may level off.")

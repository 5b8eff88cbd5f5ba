"""Says what is known of a ceiling on a count, or on the rest of a process's size."""

import numpy as np

from stanch.diagnose.fit.envelope import kept, slope_between
from stanch.diagnose.fit.life import Life
from stanch.diagnose.judge.held import of_holder
from stanch.diagnose.judge.table import NONE, NOTHING, Limit
from stanch.diagnose.judge.unheld import creep
from stanch.diagnose.measure.growth import Growth
from stanch.diagnose.measure.totals import Measured
from stanch.diagnose.thresholds import evidence
from stanch.diagnose.thresholds.evidence import UNEXPLAINED_FLOOR
from stanch.diagnose.thresholds.growth import ERRORS, FLOOR, OF_SIZE, TOLERANCE
from stanch.recording.events import NOT_STARTED_BY_STANCH
from stanch.units import format_rate, format_size


def of_count(growth: Growth, life: Life, process: Measured) -> Limit:
    if growth.holder and growth.holder.ceiling:
        return of_holder(growth, life, growth.holder)
    if growth.kind == "threads" and growth.count and process.comparison:
        first, last = process.comparison.first.snapshot, process.comparison.last.snapshot
        before = {counter.id: counter.count for counter in first.counters if counter.kind == "pool"}
        added = sum(c.count - before[c.id] for c in last.counters if c.id in before)
        counts = np.interp([first.time, last.time], *growth.count)
        if added > np.ptp(counts) / 2:
            return NOTHING  # Pools are on their way to max_workers.
    return NOTHING if life.is_dying_away else NONE


def _where_it_lies(growth: Growth, life: Life) -> str:
    series = growth.series
    if (blind := series.process.blind) != NOT_STARTED_BY_STANCH:
        return f"It is seen from outside only: {blind}." if blind else "No sample explains it."
    if slope_between(series.times, series.of(lambda u: u.heap), life.start) > life.rate / 2:
        return "Most of it is in malloc's main heap: small and medium arrays, or native objects."
    return (
        "Most of it is private memory outside malloc's main heap: large arrays, small Python "
        "objects, or what other threads allocate."
    )


def _of_task_events(growth: Growth) -> Limit | None:
    """Return a note if the process is Ray's gcs_server, and its records can be all that it has."""
    series, tasks = growth.series, growth.series.process.task_events_limit or 0
    most = tasks * evidence.MOST_BYTES_A_TASK
    if np.ptp(series.own[series.times >= series.times[0] + OF_SIZE.seconds / 2]) >= most:
        return None
    return Limit(
        "too slight",
        f"gcs_server grows by {format_rate(growth.rate)}, which is usual: it keeps a record of "
        f"each task, up to {tasks:,} (task_events_max_num_task_in_gcs). Those should stay under "
        f"{format_size(most)}.",
    )


def of_size(growth: Growth, life: Life, process: Measured) -> Limit:
    series, rate = growth.series, growth.rate
    if series.process.task_events_limit and (records := _of_task_events(growth)):
        return records
    others = [each for each in process.growths if each is not growth and not each.total]
    if rate < sum(each.rate for each in others if each.life and each.life.end > life.lately):
        return NOTHING  # This much is the error of their rates.
    if series.free_heap_pace(life) >= rate / 2:
        lasting = process.lengthening()
        is_filling = lasting and lasting.holder and lasting.holder.ceiling
        # Holes open between the blocks of a native cache only for as long as that fills.
        is_cache = any(each.kind == "unowned" and each.rate >= FLOOR for each in others)
        # A heap swings with its job's largest arrays, so only what is beyond its old peak counts.
        old_peak = series.own[series.times <= life.start].max(initial=0)
        beyond = np.interp(life.end, series.times, kept(series.own)) - old_peak
        # A heap settles with more holes if it is large, or if each step takes and frees much.
        live = sum(series.sites.values(), np.zeros(len(series.times)))
        swing = (live - kept(live))[series.times >= life.start].max()
        least = max(evidence.FRAGMENTATION_RISE, TOLERANCE * series.own[-1], ERRORS * swing)
        is_sure = min(life.gain, beyond) >= least
        if is_sure and not (is_filling or is_cache or life.is_dying_away):
            return NONE
        if rate < 2 * UNEXPLAINED_FLOOR:
            note = f"In {series.process.name}, free space in malloc's heap grows by "
            return Limit("too slight", f"{note}{format_rate(rate)}.", floor=2 * UNEXPLAINED_FLOOR)
    if rate < UNEXPLAINED_FLOOR:
        return creep(growth, rate)
    why = "The process keeps growing, and may be leaking or filling a buffer."
    advice = "Let the job run longer, and see whether it levels off."
    return Limit("open", f"{why} {_where_it_lies(growth, life)}", advice)

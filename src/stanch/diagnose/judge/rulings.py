"""Rules on each growth of a process, and charges a leak with what only comes along with it."""

import numpy as np

from stanch.diagnose.judge.course import course_of
from stanch.diagnose.judge.limit import limit_of
from stanch.diagnose.judge.table import IN_SHARED_MEMORY, Ruling
from stanch.diagnose.measure.groups import has_growing_graph
from stanch.diagnose.measure.timeline import Timeline
from stanch.diagnose.measure.totals import Measured, less
from stanch.diagnose.thresholds.growth import TELLING_SHARE, TOLERANCE, WEIGHING_ERROR

_TRAPPED = "free heap that is trapped between its blocks"


def _charge_segments(rulings: list[Ruling]) -> list[Ruling]:
    """Charge kept graphs with the segments of a loader's batches, which those graphs have saved."""
    graph = next((r for r in rulings if r.verdict == "leak" and has_growing_graph(r.growth)), None)
    for ruling in (r for r in rulings if r.growth.kind == "segments" and r is not graph):
        if graph and not (ruling.growth.holder and ruling.growth.holder.node.keeps):
            graph.side_effects.append((ruling.rate, IN_SHARED_MEMORY))
            return [other for other in rulings if other is not ruling]
    return rulings


def _charge_size(process: Measured, rulings: list[Ruling]) -> list[Ruling]:
    """Charge the leaks with the rest of the process's growth, as far as they account for it."""
    series = process.series
    own = [r for r in rulings if not r.growth.total]
    leaks = [r for r in own if r.verdict == "leak"]
    # A process that has shrunk has given its holes back.
    if not leaks or series.own[-1] < (1 - TOLERANCE) * np.median(
        series.own[len(series.own) // 2 :]
    ):
        return rulings
    lead = max(leaks, key=lambda ruling: ruling.rate)
    rest = less(series.times, series.own, (ruling.growth for ruling in own))
    rate = lead.life.rate_of(*rest)
    # A compiler keeps code and arenas that are not sampled, and so does a thread its stack.
    unsampled = [r for r in leaks if r.growth.kind in ("compiled", "threads", "descriptors")]
    # Holes open faster as the leak speeds up, which the last snapshots may not have seen.
    speed_up = max(1, lead.life.segments[-1].rate / lead.life.segments[0].rate)
    charged = rate if unsampled else min(rate, speed_up * series.free_heap_pace(lead.life))
    payers = unsampled[:1] or leaks
    total = sum(ruling.rate for ruling in payers)
    for ruling in payers if charged > WEIGHING_ERROR * total else ():
        share = ruling.rate / total if total else 1
        ruling.side_effects.append((share * charged, "" if unsampled else _TRAPPED))
    return [r for r in rulings if r.growth.kind != "size" or TELLING_SHARE * r.rate > charged]


def rule_on(process: Measured, timeline: Timeline) -> list[Ruling]:
    rulings = [
        Ruling(growth, life, course_of(growth, life), limit_of(growth, life, process, timeline))
        for growth in process.growths
        if (life := growth.life)
    ]
    return _charge_size(process, _charge_segments(rulings))

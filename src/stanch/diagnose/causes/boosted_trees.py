"""A boosted model lies in native memory, and grows until its last round."""

from collections.abc import Iterator

from stanch.diagnose.case import Case, ProcessCase
from stanch.diagnose.claims import Claim, Explanation
from stanch.diagnose.growth import Growth, merged
from stanch.diagnose.thresholds import frameworks

_LIBRARIES = ("libxgboost", "lib_lightgbm")
_LOOP = "boosting round"  # This is the name that probe/inspectors/boosting.py gives it.


def _is_of_trees(case: Case, growth: Growth) -> bool:
    sites = case.lines.sites(growth.gains())
    return not growth.holder and bool(sites) and sites[0][0].library.startswith(_LIBRARIES)


def _seconds_done_and_left(case: Case, process: ProcessCase) -> tuple[float, float, int] | None:
    """Return the seconds done, the seconds left and the rounds of the training under way."""
    inventories = case.timeline.recording.inventories.get(process.info.id, [])
    seen = [(i.time, loop) for i in inventories for loop in i.progress if loop.name == _LOOP]
    if len(seen) < 2:
        return None
    (before, first), (then, last) = seen[-2:]
    if last.done <= first.done or not last.total:
        return None
    pace, since = (last.done - first.done) / (then - before), process.series.times[-1] - then
    return last.done / pace + since, (last.total - last.done) / pace - since, int(last.total)


def explain(case: Case) -> Iterator[Claim]:
    for process in case.processes:
        timing = _seconds_done_and_left(case, process)
        parts = [g for g in process.unclaimed if timing and g.trend and _is_of_trees(case, g)]
        whole = merged(parts) if parts else None
        if not (timing and whole and whole.trend and process.size_confirms(whole.trend)):
            continue
        (done, left, rounds), trend = timing, whole.trend
        if done < frameworks.ONE_TRAINING_SHARE * (trend.end - trend.start):
            continue
        held, left = int(whole.values[-1]), max(0, left)
        yield Explanation(
            process=process,
            takes=parts,
            growth=whole,
            verdict="bounded",
            cause="buffer_filling",
            holder="the model's trees",
            held_bytes=held,
            bound_bytes=held + int(trend.rate * left),
            seconds_until_full=left,
            capacity=rounds,
            why=f"It gains trees in each round, up to its {rounds:,} rounds.",
            advice="If it does not fit, use fewer rounds or shallower trees.",
        )

"""Decides whether a trial proves a patch."""

import math

from stanch.treat.editing.patch import Patch, diff_of
from stanch.treat.editing.source import File
from stanch.treat.leak_context import LeakContext
from stanch.treat.model import Change, Figures, Trial
from stanch.treat.trials.gauge import LEAST_SPEED, Baseline, Measurements

_MOST_LEFT = 0.1  # A patch may leave this share of the growth per iteration.
_LEAST_OF_THE_RUN = 0.9
_SHORTEST_STALL = 5
_STILL_FILLING = (
    "It sets a limit that the trial did not reach. Lower that for a trial, or raise --for."
)


def _speed(before: Figures, after: Figures) -> float:
    return after.iterations_per_second / before.iterations_per_second


def _left(before: Figures, after: Figures) -> float:
    return after.bytes_per_iteration / before.bytes_per_iteration


def _fall(before: Figures, after: Figures) -> str:
    return f"{math.floor(100 * (1 - _left(before, after)))}%"


def _objection(before: Figures, after: Figures, still_leaks: bool) -> str | None:
    speed, left = _speed(before, after), _left(before, after)
    if speed < LEAST_SPEED:
        only = "only " * (left > _MOST_LEFT)
        return f"It {only}slows the loop, to {speed:.0%} of its speed."
    if left <= _MOST_LEFT:
        return None
    if after.is_upper_bound:
        return "Memory was too unsteady to show that the growth is gone."
    if left >= 1:
        return "Growth per iteration did not fall."
    rest = " The job still leaks." * still_leaks
    return (
        f"Growth per iteration fell by {_fall(before, after)}, short of {1 - _MOST_LEFT:.0%}.{rest}"
    )


def _mishap(baseline: Baseline, gauges: Measurements) -> str | None:
    """Return why the run fell short, if it did. A crash can look like success behind `| tee`."""
    counter = baseline.counter
    if not gauges.is_long_enough:
        return "The job ended before it could be measured."
    if gauges.run.has_ended_by_itself:
        work = gauges.total(counter) / baseline.iterations
        time = gauges.run.progress.seconds_at_work / baseline.seconds
        if max(work, time) < _LEAST_OF_THE_RUN:
            return "The job ended sooner than it does unpatched."
    longest = max(_SHORTEST_STALL, 3 * baseline.longest_gap)
    if not gauges.pace(counter) or gauges.gaps(counter)[-1] > longest:
        return "The job stopped making progress."
    return None


def judge(
    patches: list[Patch], files: dict[File, bytes], baseline: Baseline, gauges: Measurements
) -> Trial:
    changes = [Change(p.name, p.summary, p.effect is None, p.effect, p.grounds) for p in patches]
    keeps_results = all(change.keeps_results for change in changes)
    trial = Trial("rejected", "", changes, keeps_results, diff_of(files), None)
    if mishap := gauges.run.failure or _mishap(baseline, gauges):
        trial.reason = mishap
    else:
        before = baseline.figures
        trial.after = after = baseline.read(gauges, _MOST_LEFT)
        if objection := _objection(before, after, gauges.diagnosis.verdict == "leak"):
            trial.reason = _STILL_FILLING if gauges.is_filling else objection
        else:
            fall = f"{'at least ' * after.is_upper_bound}{_fall(before, after)}"
            trial.status = "proved"
            trial.reason = (
                f"Growth per iteration fell by {fall}, at {_speed(before, after):.0%} of the speed."
            )
    return trial


def is_inconclusive(baseline: Baseline, gauges: Measurements) -> bool:
    """Return whether no leak is found and most growth is gone, but too little for a proof."""
    if gauges.run.failure or _mishap(baseline, gauges) or gauges.diagnosis.verdict == "leak":
        return False
    before, after = baseline.figures, baseline.read(gauges, _MOST_LEFT)
    return _speed(before, after) >= LEAST_SPEED and _MOST_LEFT < _left(before, after) < 1 / 2


def is_part_of_a_cure(
    trial: Trial, leak: LeakContext, baseline: Baseline, gauges: Measurements
) -> bool:
    """Return whether the trial ended that leak, even though other growth is left."""
    if trial.after is None:
        return False
    return not gauges.shows(leak.finding) and _speed(baseline.figures, trial.after) >= LEAST_SPEED


def bytes_in_holes(trial: Trial, leak: LeakContext, gauges: Measurements) -> float:
    """Return the growth per iteration if the leak's lines hold little of it, or else zero.

    Small items that stay can trap free heap between them.
    """
    if trial.after is None or leak.holder is None:
        return 0
    is_unheld = gauges.sampled().rate < trial.after.bytes_per_second / 2
    return trial.after.bytes_per_iteration if is_unheld else 0

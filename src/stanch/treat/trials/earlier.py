"""Uses an earlier recording in place of the unpatched run, if the code has been edited since.

The recording lacks stanch's count of iterations. But its snapshots show how fast the job's own
counter rose, or the holder's length, and the line that advances either is in the edited code too.
"""

import difflib
from collections.abc import Iterator

import libcst as cst

from stanch.diagnose.fit.step_rate import pace_of
from stanch.treat.editing.source import inside, last_name
from stanch.treat.leak_context import LeakContext
from stanch.treat.model import Figures
from stanch.treat.trials.gauge import Baseline
from stanch.treat.trials.iterations import CountedLine, anchor_at
from stanch.treat.trials.runner import UndecidedError, seconds_to_show
from stanch.units import format_duration

_LIKENESS = 0.6  # This is the least similarity of a line's text before and after the edit.
_SPARE_TIME = 1.25


def _steps_by_one(node: cst.CSTNode, name: str) -> cst.CSTNode | None:
    """Return the statement that runs once for each step, if the node advances that counter."""
    match node:
        case cst.AugAssign(operator=cst.AddAssign(), value=cst.Integer(value="1"), target=target):
            return node if last_name(target) == name else None
        case cst.For(target=target, body=cst.IndentedBlock(body=[first, *_])):
            index = target.elements[0].value if isinstance(target, cst.Tuple) else target
            strides = [
                c for c in inside(node.iter, cst.Call) if c.args[2:] and "range" in last_name(c)
            ]
            return first if last_name(index) == name and not strides else None
    return None


def _by_counter(leak: LeakContext) -> Iterator[tuple[CountedLine, float]]:
    if not (pace := pace_of(leak.process.series.snapshots)):
        return
    owner, _, name = pace.counter.replace(".", " ").rpartition(" ")
    function = "<module>" if owner == "global" else owner.partition("()")[0]
    found = [
        anchor_at(source, statement)
        for source in leak.files(name)
        for node in source.all(cst.CSTNode)
        if (statement := _steps_by_one(node, name))
        and function
        in (
            source.function_of(node),
            *(c.name.value for c in source.ancestors(node) if isinstance(c, cst.ClassDef)),
        )
    ]
    if len(found) == 1:
        yield found[0], pace.steps_per_second


def _by_items(leak: LeakContext) -> Iterator[tuple[CountedLine, float]]:
    keeps = [line for line in leak.finding.lines if line.role == "keeps"]
    for line in keeps if leak.items_per_second else ():
        source = leak.sources.find(line.file)
        near = {
            source.text(source.line_of(node)): anchor_at(source, node)
            for node in (source.all(cst.SimpleStatementLine) if source else ())
            if source
            and source.function_of(node) == line.function
            and leak.holder_name in source.code(node)
        }
        for text in difflib.get_close_matches(line.text, near, 1, _LIKENESS):
            yield near[text], leak.items_per_second


def _first_seen(leak: LeakContext) -> float:
    """Return when the leak first showed. A trial that ends sooner would pass any edit."""
    recording = leak.case.timeline.recording
    alarms = (alarm.time for alarm in recording.alarms if alarm.text.startswith("LEAK"))
    return next(alarms, recording.last_read)


def from_recording(leaks: list[LeakContext], longest: float | None) -> tuple[CountedLine, Baseline]:
    """Return a line to count by, and the baseline. `longest` is the user's limit on a run."""
    ways = (
        (leak, way) for find in (_by_counter, _by_items) for leak in leaks for way in find(leak)
    )
    if not (found := next(ways, None)):
        raise UndecidedError(
            "The recording has no count of steps that the edited code can be held against. "
            "Give the edit as a diff, with --patch."
        )
    leak, (anchor, pace) = found
    first_seen = _first_seen(leak)
    seconds = max(seconds_to_show(leaks), _SPARE_TIME * first_seen)
    if longest and longest < first_seen:
        raise UndecidedError(
            f"The recorded job showed its leak only after {format_duration(first_seen)}, "
            "so a shorter run proves nothing. Raise --for."
        )
    pace *= leak.finding.process_count
    rate = sum(each.finding.bytes_per_second for each in leaks)
    lasted = min(seconds, leak.case.timeline.recording.last_read - first_seen / 2)
    figures = Figures(rate / pace, False, pace, rate)
    gap = max(1 / pace, *(each.seconds_between_jumps for each in leaks))
    return anchor, Baseline(figures, 0, seconds, pace * lasted, gap, samples_see_it=False)

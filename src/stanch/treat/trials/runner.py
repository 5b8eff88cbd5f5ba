"""The runs of `stanch fix`, and how long each must last to show what it is meant to."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from stanch.treat.editing.patch import Patch
from stanch.treat.leak_context import LeakContext
from stanch.treat.trials.comparison import Comparison, compare
from stanch.treat.trials.gauge import Baseline, Measurements
from stanch.treat.trials.isolation import Isolation
from stanch.treat.trials.judge import is_inconclusive
from stanch.treat.trials.narrator import ProgressDisplay
from stanch.treat.trials.run import Progress, Run, run_job
from stanch.treat.trials.version import Version

_SECONDS_AT_WORK = 60
LONGER = "Give it longer, with --for and in the job itself."
# A leak may come once a checkpoint. The last two thirds of these rounds are measured, and a cap has
# the first third in which to fill.
_FEWEST_ROUNDS = 9
_SECONDS_FOR_A_SECOND_LEAK = 8
_RERUN_FACTOR = 3  # An inconclusive trial is run again for this many times as long.


class UndecidedError(Exception):
    """The unpatched job gives nothing to compare with."""


def seconds_to_show(leaks: list[LeakContext]) -> float:
    return max(_SECONDS_AT_WORK, *(_FEWEST_ROUNDS * leak.seconds_between_jumps for leak in leaks))


def _count(progress: Progress, counter: int) -> int:
    return progress.counts[-1][1][counter] if progress.counts else 0


@dataclass
class Trials:
    words: list[str]
    isolation: Isolation
    longest: float  # This is the limit on each run, in seconds.

    def _run(
        self,
        title: str,
        patched_texts: dict[str, bytes],
        is_enough: Callable[[Progress], bool],
        is_seeded: bool = False,
        packages: str = "",
    ) -> Run:
        """Run the job once. Modules in the folder `packages` come before its own libraries."""
        settings = {b"PYTHONHASHSEED": b"0"} if is_seeded else {}
        if packages:
            paths = filter(None, [packages, os.environ.get("PYTHONPATH")])
            settings[b"PYTHONPATH"] = os.fsencode(os.pathsep.join(paths))
        with ProgressDisplay(self.longest).running(title) as show:

            def is_over(progress: Progress) -> bool:
                show(progress)
                return progress.seconds >= self.longest or is_enough(progress)

            return run_job(self.words, self.isolation, patched_texts, is_over, settings)

    def failure_of(self, unpatched: Run) -> str | None:
        return unpatched.failure and f"{unpatched.failure} {self.isolation.hint}".strip()

    def diagnose(self, patched_texts: dict[str, bytes]) -> Run:
        def has_shown_its_leaks(progress: Progress) -> bool:
            seconds = progress.seconds - progress.verdict_since
            return progress.verdict == "leak" and seconds >= _SECONDS_FOR_A_SECOND_LEAK

        return self._run("diagnosing", patched_texts, has_shown_its_leaks)

    def unpatched(self, version: Version, leaks: list[LeakContext]) -> Baseline:
        if not version.anchors:
            raise UndecidedError(
                "No line of the leak runs again and again, to count iterations by."
            )
        seconds, patched_texts = seconds_to_show(leaks), version.counted()

        def is_enough(now: Progress) -> bool:
            # The first counter is on the leak's own line. If that ran just once, do not wait.
            is_slow = 1 < _count(now, 0) < _FEWEST_ROUNDS
            return now.seconds_at_work >= seconds and now.verdict == "leak" and not is_slow

        gauges = Measurements(
            self._run("unpatched", patched_texts, is_enough), patched_texts, leaks
        )
        if gauges.run.failure and gauges.diagnosis.verdict != "leak":
            raise UndecidedError(self.failure_of(gauges.run))
        if gauges.diagnosis.verdict != "leak" or not gauges.is_long_enough:
            raise UndecidedError(
                f"The leak could not be measured in the unpatched run. {LONGER} "
                "If you have edited the job since it was recorded, add --edited."
            )
        counter = next((n for n in range(len(version.anchors)) if gauges.pace(n)), None)
        if counter is None:
            raise UndecidedError(f"The lines of the leak ran too seldom to be counted. {LONGER}")
        return Baseline.of(gauges, counter)

    def patched(
        self,
        title: str,
        version: Version,
        leaks: list[LeakContext],
        baseline: Baseline,
        packages: str = "",
    ) -> Measurements:
        """Run a patch for as long as the unpatched run, and longer while its limit fills.

        If that is too short to tell remaining growth from a settling heap, a longer run counts.
        """
        gauges = self._patched(title, version, leaks, baseline, packages, baseline.seconds)
        has_time = self.longest >= 2 * gauges.run.progress.seconds
        if has_time and not gauges.run.has_ended_by_itself and is_inconclusive(baseline, gauges):
            seconds = _RERUN_FACTOR * baseline.seconds
            return self._patched(
                f"{title}, for longer", version, leaks, baseline, packages, seconds
            )
        return gauges

    def _patched(
        self,
        title: str,
        version: Version,
        leaks: list[LeakContext],
        baseline: Baseline,
        packages: str,
        seconds: float,
    ) -> Measurements:
        patched_texts, holders = version.counted(), {leak.finding.holder for leak in leaks}

        def is_enough(now: Progress) -> bool:
            filled = now.seconds - now.last_filling(holders)
            is_long = now.seconds_at_work >= seconds and filled >= 2 / 3 * seconds
            has_counted = _count(now, baseline.counter) >= min(_FEWEST_ROUNDS, baseline.iterations)
            return is_long and has_counted and now.verdict != "undecided"

        return Measurements(
            self._run(title, patched_texts, is_enough, packages=packages), patched_texts, leaks
        )

    def compare(
        self,
        arms: tuple[Version, Version],
        counter: int,
        leaks: list[LeakContext],
        patches: list[Patch],
    ) -> Comparison:
        paths = {line.file for leak in leaks for line in leak.lines}
        shortened = {name for patch in patches for name in patch.shortens}
        return compare(partial(self._run, is_seeded=True), arms, counter, paths, shortened)

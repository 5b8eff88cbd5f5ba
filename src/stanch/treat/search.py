"""Diagnoses the job, then tries patches until one is proved."""

import os
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import libcst as cst

from stanch.diagnose.diagnosis import examine
from stanch.diagnose.machines import combine
from stanch.diagnose.model import Finding
from stanch.errors import StanchError
from stanch.recording.recording import Recording
from stanch.recording.secrets import quotable
from stanch.report.stderr import say
from stanch.treat import releases
from stanch.treat.apply import check_writable
from stanch.treat.comparison import compare
from stanch.treat.gauge import Baseline, Gauges
from stanch.treat.isolation import Isolation
from stanch.treat.iterations import Anchor, anchors_for
from stanch.treat.judge import is_part_of_a_cure, judge
from stanch.treat.leak_context import LeakContext, leaks_in
from stanch.treat.model import Advice, Fix, Trial
from stanch.treat.narrator import Narrator
from stanch.treat.patch import Patch, diff_of, edited
from stanch.treat.recipes import patches_for, why_none
from stanch.treat.run import Progress, Run, run_job
from stanch.treat.source import Source, Sources
from stanch.units import format_duration

_SECONDS_AT_WORK = 60
_SECONDS_FOR_A_SECOND_LEAK = 8
_LONGER = "Give it longer, with --for and in the job itself."


class UndecidedError(Exception):
    """The unpatched job gives nothing to compare with."""


@dataclass
class Search:
    words: list[str]
    longest: float  # seconds, for each run
    isolation: Isolation
    will_write: bool
    may_try_releases: bool = False

    def __post_init__(self) -> None:
        self._narrator = Narrator(self.longest)
        self.cure: dict[Source, bytes] = {}  # the files of the proved trial
        self._leaks: list[LeakContext] = []
        self._anchors: list[Anchor] = []
        self._measured: tuple[Baseline, float] | None = None

    def _run(
        self,
        title: str,
        stand_ins: dict[Source, bytes],
        is_enough: Callable[[Progress], bool],
        is_seeded: bool = False,
        packages: str = "",
    ) -> Run:
        """`packages` is a folder whose modules come before the job's own libraries."""
        settings = {b"PYTHONHASHSEED": b"0"} if is_seeded else {}
        if packages:
            paths = filter(None, [packages, os.environ.get("PYTHONPATH")])
            settings[b"PYTHONPATH"] = os.fsencode(os.pathsep.join(paths))
        with self._narrator.running(title) as show:

            def is_over(progress: Progress) -> bool:
                show(progress)
                return progress.seconds >= self.longest or is_enough(progress)

            return run_job(self.words, self.isolation, stand_ins, is_over, settings)

    def _failure_of(self, unpatched: Run) -> str | None:
        return unpatched.failure and f"{unpatched.failure} {self.isolation.hint}".strip()

    def _measure(
        self,
        title: str,
        patches: list[Patch],
        is_enough: Callable[[Progress], bool],
        packages: str = "",
    ) -> Gauges:
        edits = [edits for patch in patches for edits in patch.edits]
        stand_ins = edited([anchor.edits for anchor in self._anchors] + edits)
        return Gauges(
            self._run(title, stand_ins, is_enough, packages=packages), stand_ins, self._leaks
        )

    def fix(self, recordings: list[Recording] | None) -> Fix:
        times = "once to diagnose it, " * (recordings is None) + "once unpatched"
        say(
            f"the job will run {times} and once for each patch, for up to "
            f"{format_duration(self.longest)} each, and then briefly to compare results. "
            f"{self.isolation.promise} Ctrl-C stops."
        )
        failure = None
        if recordings is None:
            run = self._run("diagnosing", {}, _has_shown_its_leaks)
            recordings, failure = run.parts, self._failure_of(run)
        examinations = [examine(recording) for recording in recordings]
        diagnosis = combine(recordings, [each.diagnosis for each in examinations])
        if diagnosis.verdict == "undecided" or (failure and diagnosis.verdict != "leak"):
            return Fix("undecided", diagnosis, failure or _LONGER)
        if diagnosis.verdict != "leak":
            return Fix("no_leak", diagnosis)
        fix, sources = Fix("not_proved", diagnosis), Sources()
        for recording, examination in zip(recordings, examinations, strict=True):
            leaks = leaks_in(examination, sources)
            if recording.start.ray_node:
                why = "It is on a Ray node that the job did not start, which trials do not reach."
                fix.advice += [Advice(leak.finding, why) for leak in leaks]
            elif leaks and not self._leaks:
                self._leaks = leaks
        try:
            self._check_files()
            if self.may_try_releases:
                self._try_releases(fix)
            if fix.outcome != "proved":
                self._try_patches(fix)
        except UndecidedError as error:
            fix.outcome, fix.reason = "undecided", str(error)
        return fix

    def _yardstick(self, fix: Fix) -> tuple[Baseline, Callable[[Progress], bool]]:
        """The unpatched run, which is made once, and when a trial has run for long enough."""
        if self._measured is None:
            self._anchors = anchors_for(self._leaks)
            self._measured = self._baseline()
        baseline, seconds = self._measured
        fix.iteration, fix.before = self._anchors[baseline.counter].line, baseline.figures
        return baseline, lambda now: now.seconds_at_work >= seconds and now.verdict != "undecided"

    def _try_release(self, fix: Fix, name: str, python: str, release: str) -> bool | None:
        baseline, is_enough = self._yardstick(fix)
        say(f"installing {name} {release} into a folder of its own.")
        with tempfile.TemporaryDirectory(prefix="stanch-release-") as folder:
            releases.install(name, release, python, Path(folder))
            gauges = self._measure(f"{name} {release}", [], is_enough, folder)
        effect = "Another release may compute otherwise."
        trial = judge(
            [Patch("release", f"Use {name} {release}.", effect, [])], {}, baseline, gauges
        )
        trial.release = f"{name}=={release}"
        fix.trials.append(trial)
        return trial.status == "proved" if trial.after else None

    def _try_releases(self, fix: Fix) -> None:
        leak = next(filter(releases.guilty_package, self._leaks), None)
        if leak is None or (guilty := releases.guilty_package(leak)) is None:
            say("no release is tried, since no package is to blame.")
            return
        name, own, hint = guilty
        python = ".".join(map(str, leak.version("python")))
        try:
            later = releases.later_releases(name, own, python)
            say(f"{name} has {len(later)} releases after {own} for Python {python}.")
            releases.first_to_cure(later, hint, partial(self._try_release, fix, name, python))
        except StanchError as error:
            say(f"no more releases are tried: {error}")
        if proved := [trial for trial in fix.trials if trial.status == "proved"]:
            fix.trials.sort(key=lambda trial: trial is proved[-1])
            fix.outcome = "proved"

    def _try_patches(self, fix: Fix) -> None:
        say("reading the job's code.")
        offers = [(leak, patches_for(leak)) for leak in self._leaks]
        fix.advice += [Advice(leak.finding, why_none(leak)) for leak, own in offers if not own]
        offers = _without_repeats(offers)
        if not (total := sum(len(own) for _, own in offers)):
            return
        if self.will_write:
            check_writable(e.source for _, own in offers for patch in own for e in patch.edits)
        say(f"{total} {'patch' if total == 1 else 'patches'} to try.")
        baseline, is_enough = self._yardstick(fix)
        kept: list[Patch] = []  # with several leaks, the patches that each cured one
        for leak, own in offers:
            for patch in own:
                title = (
                    f"patch {sum(not t.release for t in fix.trials) + 1} of {total}, {patch.name}"
                )
                gauges = self._measure(title, [*kept, patch], is_enough)
                files = edited(edits for each in [*kept, patch] for edits in each.edits)
                fix.trials.append(trial := judge([*kept, patch], files, baseline, gauges))
                if trial.status == "proved":
                    if trial.keeps_results:
                        self._compare(trial, [*kept, patch], self._anchors[baseline.counter])
                    fix.outcome, self.cure = "proved", files
                    fix.advice = [a for a in fix.advice if self._outlasts(a.finding, gauges)]
                    return
                if is_part_of_a_cure(trial, leak, baseline, gauges):
                    trial.status = "partial"
                    kept.append(patch)
                    break
            else:
                was_tried = any(f".{patch.name}()" in leak.finding.advice for patch in own)
                advice = Advice(leak.finding, "No patch passed its trial.", was_tried)
                fix.advice += [advice] if own else []

    def _compare(self, trial: Trial, patches: list[Patch], anchor: Anchor) -> None:
        """Seeded runs can only take away a claim that the code supports."""
        seeded = {source for leak in self._leaks for source, _ in leak.nodes(cst.Module)}
        run = partial(self._run, is_seeded=True)
        trial.comparison, doubt = compare(run, patches, anchor, seeded | {anchor.edits.source})
        if doubt:
            trial.keeps_results = False
            for change in trial.patches:
                change.keeps_results, change.effect = False, doubt

    def _outlasts(self, finding: Finding, trial: Gauges) -> bool:
        """It was out of the trial's reach, or is small beside the leak that was cured."""
        return all(leak.finding is not finding for leak in self._leaks) or trial.shows(finding)

    def _check_files(self) -> None:
        for leak in self._leaks:
            for line in leak.lines:
                source = leak.sources.find(line.file)
                if (
                    source
                    and line.text.isascii()
                    and not quotable(source.text(line.line)).startswith(quotable(line.text))
                ):
                    raise UndecidedError(f"{line.file} has changed since the job was diagnosed.")

    def _baseline(self) -> tuple[Baseline, float]:
        """With how long it was at work. A trial gets as long, so that the leak could show."""
        if not self._anchors:
            raise UndecidedError(
                "No line of the leak runs again and again, to count iterations by."
            )

        def is_enough(progress: Progress) -> bool:
            return progress.seconds_at_work >= _SECONDS_AT_WORK and progress.verdict == "leak"

        gauges = self._measure("unpatched", [], is_enough)
        if gauges.run.failure and gauges.diagnosis.verdict != "leak":
            raise UndecidedError(self._failure_of(gauges.run))
        if gauges.diagnosis.verdict != "leak" or not gauges.is_long_enough:
            raise UndecidedError(f"The leak could not be measured in the unpatched run. {_LONGER}")
        counter = next((n for n in range(len(self._anchors)) if gauges.pace(n)), None)
        if counter is None:
            raise UndecidedError(f"The lines of the leak ran too seldom to be counted. {_LONGER}")
        return Baseline(gauges, counter), gauges.run.progress.seconds_at_work


def _without_repeats(
    offers: list[tuple[LeakContext, list[Patch]]],
) -> list[tuple[LeakContext, list[Patch]]]:
    """One mistake can show as several leaks."""
    firsts: dict[str, Patch] = {}
    for patch in (patch for _, own in offers for patch in own):
        firsts.setdefault(diff_of(edited(patch.edits)), patch)
    return [(leak, [p for p in own if p in firsts.values()]) for leak, own in offers]


def _has_shown_its_leaks(progress: Progress) -> bool:
    seconds = progress.seconds - progress.verdict_since
    return progress.verdict == "leak" and seconds >= _SECONDS_FOR_A_SECOND_LEAK

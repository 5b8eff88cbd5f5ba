"""Diagnoses the job, then tries patches until one is proved: the recipes', or the user's own."""

import ast
import contextlib
import itertools
import os
import tempfile
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

from stanch.diagnose.diagnosis import examine
from stanch.diagnose.machines import combine
from stanch.diagnose.model import Finding
from stanch.errors import StanchError
from stanch.recording.recording import Recording
from stanch.recording.secrets import quotable
from stanch.report.stderr import say
from stanch.treat.by_hand import advice_for
from stanch.treat.editing.apply import check_writable
from stanch.treat.editing.diffs import Diff
from stanch.treat.editing.patch import Patch, diff_of, edited
from stanch.treat.editing.source import File, Sources
from stanch.treat.leak_context import LeakContext, leaks_in
from stanch.treat.model import Advice, Fix, Trial
from stanch.treat.recipes import patches_for
from stanch.treat.recipes.runtime import mapping_large_blocks
from stanch.treat.trials import releases
from stanch.treat.trials.earlier import from_recording
from stanch.treat.trials.gauge import Baseline, Measurements
from stanch.treat.trials.iterations import anchors_for, anchors_in_both
from stanch.treat.trials.judge import bytes_in_holes, is_part_of_a_cure, judge
from stanch.treat.trials.runner import LONGER, Trials, UndecidedError, seconds_to_show
from stanch.treat.trials.version import Version
from stanch.units import format_duration

_NOT_CLEARED = "stanch vouches only for the few kinds of edit that it fully understands."
_MOST_UNCOVERED = 3  # This limits a chain of leaks that each show once the one before is cured.
_SPARE_TIME = 1.5  # This factor allows for the start-up, and for a slower trial.


@dataclass
class Search:
    trials: Trials
    is_time_fixed: bool  # If this is false, a leak that comes seldom gets longer runs.
    will_write: bool
    may_try_releases: bool = False
    diff: Diff | None = None
    # The code was edited since the recording, which then stands for the unpatched run.
    is_edited: bool = False

    def __post_init__(self) -> None:
        # This has the files of the proved trial, unless the user has already applied the patch.
        self.cure: dict[File, bytes] = {}
        self._leaks: list[LeakContext] = []
        undone = self.diff.files if self.diff and self.diff.is_applied else {}
        self._sources = Sources({file.path: file.content for file in undone})
        self._unpatched = Version(self._sources, [])

    def fix(self, recordings: list[Recording] | None) -> Fix:
        self._announce(recordings is None)
        failure = None
        if recordings is None:
            run = self.trials.diagnose(self._sources.replaced)
            recordings, failure = run.parts, self.trials.failure_of(run)
            for recording in recordings:
                self._quote_unpatched(recording)
        examinations = [examine(recording) for recording in recordings]
        diagnosis = combine(recordings, [each.diagnosis for each in examinations])
        if diagnosis.verdict == "undecided" or (failure and diagnosis.verdict != "leak"):
            return Fix("undecided", diagnosis, failure or LONGER)
        if diagnosis.verdict != "leak":
            return Fix("no_leak", diagnosis)
        fix = Fix("not_proved", diagnosis)
        fix.is_applied = self.is_edited or bool(self.diff and self.diff.is_applied)
        for recording, examination in zip(recordings, examinations, strict=True):
            leaks = leaks_in(examination, self._sources)
            if recording.start.ray_node:
                why = "It is on a Ray node that the job did not start, which trials do not reach."
                fix.advice += [
                    Advice(each.finding, why, edit=each.finding.advice) for each in leaks
                ]
            elif leaks and not self._leaks:
                self._leaks = leaks
        try:
            if self._leaks:
                self._treat(fix)
        except UndecidedError as error:
            fix.outcome, fix.reason = "undecided", str(error)
        return fix

    def _announce(self, will_diagnose: bool) -> None:
        last = "once with your patch" if self.diff else "once for each patch"
        runs = f"{'once to diagnose it, ' * will_diagnose}once unpatched and {last}"
        longest = format_duration(self.trials.longest)
        plan = f"{runs}, for up to {longest} each, and then briefly to compare results"
        plan = "once, as you have edited it" if self.is_edited else plan
        say(f"the job will run {plan}. {self.trials.isolation.promise} Ctrl-C stops.")

    def _quote_unpatched(self, recording: Recording) -> None:
        """Quote the unpatched lines, since the doctor read files that may have the patch."""
        for path, line in recording.source:
            if os.path.realpath(path) in self._sources.replaced and (
                own := self._sources.find(path)
            ):
                recording.source[path, line] = quotable(own.text(line))

    def _allow(self, seconds: float) -> None:
        if not self.is_time_fixed and _SPARE_TIME * seconds > self.trials.longest:
            self.trials.longest = _SPARE_TIME * seconds
            longest = format_duration(self.trials.longest)
            say(f"this leak takes long to show, so each run may take {longest}. --for sets that.")

    def _treat(self, fix: Fix) -> None:
        if self.is_edited:
            return self._try_edit(fix)
        self._check_files()
        self._allow(seconds_to_show(self._leaks))
        self._unpatched.anchors = anchors_for(self._leaks)
        if self.diff:
            return self._try_diff(fix, self.diff)
        if self.may_try_releases:
            self._try_releases(fix)
        if fix.outcome != "proved":
            self._try_patches(fix)

    @cached_property
    def _baseline(self) -> Baseline:
        return self.trials.unpatched(self._unpatched, self._leaks)

    def _try(
        self,
        fix: Fix,
        title: str,
        version: Version,
        patches: list[Patch],
        files: dict[File, bytes],
        packages: str = "",
        uncovered: tuple[LeakContext, ...] = (),
    ) -> tuple[Trial, Measurements]:
        baseline = self._baseline
        fix.iteration, fix.before = self._unpatched.anchors[baseline.counter].line, baseline.figures
        gauges = self.trials.patched(title, version, [*self._leaks, *uncovered], baseline, packages)
        fix.trials.append(trial := judge(patches, files, baseline, gauges))
        return trial, gauges

    def _try_release(self, fix: Fix, name: str, python: str, release: str) -> bool | None:
        say(f"installing {name} {release} into a folder of its own.")
        patch = Patch(
            "release", f"Use {name} {release}.", "Another release may compute otherwise.", []
        )
        with tempfile.TemporaryDirectory(prefix="stanch-release-") as folder:
            releases.install(name, release, python, Path(folder))
            trial, _ = self._try(fix, f"{name} {release}", self._unpatched, [patch], {}, folder)
        trial.release = f"{name}=={release}"
        return trial.status == "proved" if trial.after else None

    def _try_releases(self, fix: Fix) -> None:
        leak = next(filter(releases.suspect_package, self._leaks), None)
        if leak is None or (guilty := releases.suspect_package(leak)) is None:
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
        fix.advice += [advice_for(leak, []) for leak, own in offers if not own]
        offers = _without_repeats(offers)
        if not (total := sum(len(own) for _, own in offers)):
            return
        if self.will_write:
            check_writable(e.source for _, own in offers for patch in own for e in patch.edits)
        say(f"{total} {'patch' if total == 1 else 'patches'} to try.")
        kept: list[Patch] = []  # With several leaks, these patches each cured one.
        numbers = itertools.count(1)
        for leak, own in offers:
            first = len(fix.trials)
            for patch in own:
                title = f"patch {next(numbers)} of {total}, {patch.name}"
                trial = self._pursue(fix, title, [*kept, patch], leak)
                if fix.outcome == "proved":
                    return
                if trial.status == "partial":
                    kept.append(patch)
                    break
            else:
                fix.advice += [advice_for(leak, fix.trials[first:])] if own else []

    def _pursue(
        self,
        fix: Fix,
        title: str,
        patches: list[Patch],
        leak: LeakContext,
        uncovered: tuple[LeakContext, ...] = (),
    ) -> Trial:
        """Try the patches. If growth is left that no known leak explains, try adding a patch."""
        trial, gauges = self._try_together(fix, title, patches, uncovered)
        if trial.status == "proved" or trial.after is None:
            return trial
        has_ended_it = is_part_of_a_cure(trial, leak, self._baseline, gauges)
        if any(gauges.shows(other.finding) for other in gauges.leaks if other is not leak):
            trial.status = "partial" if has_ended_it else trial.status
            return trial
        may_go_on = has_ended_it and len(uncovered) < _MOST_UNCOVERED
        offers = [(new, patches_for(new)) for new in gauges.uncovered()] if may_go_on else []
        for new, own in [offer for offer in offers if offer[1]][:1]:
            for more in (patch for patch in own[:2] if fix.outcome != "proved"):
                longer = f"{title} and {more.name}"
                self._pursue(fix, longer, [*patches, more], new, (*uncovered, new))
        if patches[-1].name != "mmap_threshold" and (holes := bytes_in_holes(trial, leak, gauges)):
            for more in (p for p in mapping_large_blocks(leak, holes) if fix.outcome != "proved"):
                self._try_together(fix, f"{title} and {more.name}", [*patches, more], uncovered)
        if fix.outcome == "proved" or (has_ended_it and len(self._leaks) > 1):
            trial.status = "partial"
        return trial

    def _try_together(
        self, fix: Fix, title: str, patches: list[Patch], uncovered: tuple[LeakContext, ...]
    ) -> tuple[Trial, Measurements]:
        version = replace(self._unpatched, edits=[e for each in patches for e in each.edits])
        files = edited(version.edits)
        trial, gauges = self._try(fix, title, version, patches, files, uncovered=uncovered)
        if trial.status == "proved":
            if trial.keeps_results:
                self._compare(trial, version, patches)
            fix.outcome, self.cure = "proved", files
            fix.advice = [a for a in fix.advice if self._outlasts(a.finding, gauges)]
        return trial, gauges

    def _try_diff(self, fix: Fix, diff: Diff) -> None:
        if self.will_write and not diff.is_applied:
            check_writable(diff.files)
        sources = Sources({file.path: content for file, content in diff.files.items()})
        self._unpatched.anchors, anchors = anchors_in_both(self._unpatched.anchors, sources)
        version, patch = Version(sources, anchors), self._as_patch(diff)
        trial, _ = self._try(fix, "your patch", version, [patch], diff.files)
        if trial.status == "proved":
            self._compare(trial, version, [patch])
            fix.outcome, self.cure = "proved", {} if diff.is_applied else diff.files

    def _as_patch(self, diff: Diff) -> Patch:
        """Wrap the diff as a patch, cleared only if its syntax tree matches a cleared one's."""
        own = Patch("own", "Your patch.", _NOT_CLEARED, [])
        for patch in (patch for leak in self._leaks for patch in patches_for(leak)):
            with contextlib.suppress(SyntaxError, ValueError):
                if _syntax(edited(patch.edits)) == _syntax(diff.files):
                    return replace(patch, name=own.name, summary=own.summary)
        return own

    def _try_edit(self, fix: Fix) -> None:
        longest = self.trials.longest if self.is_time_fixed else None
        anchor, self._baseline = from_recording(self._leaks, longest)
        self._allow(self._baseline.seconds)
        self._unpatched.anchors = [anchor]
        patch = Patch("own", "Your edit.", _NOT_CLEARED, [])
        if self._try(fix, "your edit", self._unpatched, [patch], {})[0].status == "proved":
            fix.outcome = "proved"

    def _compare(self, trial: Trial, version: Version, patches: list[Patch]) -> None:
        arms, counter = (self._unpatched, version), self._baseline.counter
        trial.comparison, doubt = self.trials.compare(arms, counter, self._leaks, patches)
        if doubt:
            trial.keeps_results = False
            for change in trial.patches:
                change.keeps_results, change.effect, change.grounds = False, doubt, ""

    def _outlasts(self, finding: Finding, trial: Measurements) -> bool:
        """Return whether the finding is left after a proved trial."""
        # It is left if trials cannot reach it, or if it is small beside the leak that was cured.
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
                    raise UndecidedError(
                        f"{line.file} has changed since the job was diagnosed. "
                        "To have that edit proved, add --edited."
                    )


def _syntax(files: dict[File, bytes]) -> dict[str, str]:
    return {os.path.realpath(file.path): ast.dump(ast.parse(text)) for file, text in files.items()}


def _without_repeats(
    offers: list[tuple[LeakContext, list[Patch]]],
) -> list[tuple[LeakContext, list[Patch]]]:
    """Drop patches that repeat an earlier one's diff. One mistake can show as several leaks."""
    firsts: dict[str, Patch] = {}
    for patch in (patch for _, own in offers for patch in own):
        firsts.setdefault(diff_of(edited(patch.edits)), patch)
    return [(leak, [p for p in own if p in firsts.values()]) for leak, own in offers]

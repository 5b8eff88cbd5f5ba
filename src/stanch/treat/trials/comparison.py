"""Compares what the job computes with and without a patch, in short seeded runs.

They see only a job's first seconds, so they can show that a patch changes results, but never that
it keeps them. Clocks, threads and GPUs make some values differ whatever the seed. So a value counts
against a patch only if a second unpatched run gives it again. These runs are not the trials, since
seeding can change a job's memory: it makes eager TensorFlow leak.
"""

import math
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from stanch.treat.editing.patch import Edits
from stanch.treat.trials.overlay import Note, counting
from stanch.treat.trials.run import Progress, Run
from stanch.treat.trials.version import Version

Runner = Callable[[str, dict[str, bytes], Callable[[Progress], bool]], Run]

_SECONDS_AT_WORK = 10
_FEWEST_ITERATIONS = 4
_MOST_SLOWDOWN = 3
_SEEDED = ascii(str(Path(__file__).with_name("seeded")))


class _Key(NamedTuple):
    iteration: int
    who: str  # This names a process and its thread.
    path: str


class _Values:
    """The digests of one run's values. Workers that share a name give a value several."""

    def __init__(self, notes: list[Note]) -> None:
        self.digests: dict[_Key, set[str]] = {}
        self.arrays: set[str] = set()
        for iteration, who, values in notes:
            for path, (digest, is_array) in values.items():
                self.digests.setdefault(_Key(iteration, who, path), set()).add(digest)
                self.arrays |= {path} if is_array else set()

    def shared_with(self, other: "_Values") -> set[_Key]:
        return self.digests.keys() & other.digests.keys()

    def differences(self, other: "_Values") -> set[_Key]:
        shared = self.shared_with(other)
        return {key for key in shared if self.digests[key].isdisjoint(other.digests[key])}


class Comparison(NamedTuple):
    account: str
    doubt: str | None


def _call_in_job(function: str) -> str:
    """Return a line that calls a function of stanch_seeded.py from the job's code."""
    # The line needs nothing from the rest of the file, since a worker may get only part of that.
    reach = f"(lambda path: {_SEEDED} in path or path.append({_SEEDED}))(__import__('sys').path)"
    return f"{reach}; __import__('stanch_seeded').{function}()"


def _moments(progress: Progress) -> set[tuple[int, str]]:
    return {(iteration, who) for iteration, who, _ in progress.notes}


def _paths(keys: Iterable[_Key]) -> set[str]:
    return {key.path for key in keys}


def _is_renumbered(path: str, shortened: set[str]) -> bool:
    """Return whether a path indexes from the front of a container that a patch shortens."""
    return any(re.search(rf"\b{name}('\])?(\['\w+'\])?\[#?\d", path) for name in shortened)


def _watched(version: Version, counter: int, paths: set[str]) -> dict[str, bytes]:
    """Return the texts for a seeded run. Each file in `paths` seeds after its imports."""
    anchor = version.anchors[counter]
    seeded = {anchor.source, *filter(None, map(version.sources.find, paths))}
    watching = [Edits(source, opening=[_call_in_job("seed")]) for source in seeded]
    noting = f"{counting(0)}; {_call_in_job('note')}"
    return version.patched_texts([*watching, Edits(anchor.source).before(anchor.statement, noting)])


def compare(
    run: Runner, arms: tuple[Version, Version], counter: int, paths: set[str], shortened: set[str]
) -> Comparison:
    unpatched, patched = (_watched(version, counter, paths) for version in arms)

    def is_long_enough(progress: Progress) -> bool:
        has_iterated = any(iteration >= _FEWEST_ITERATIONS for iteration, _ in _moments(progress))
        return has_iterated and progress.seconds_at_work >= _SECONDS_AT_WORK

    first = run("seeded, unpatched", unpatched, is_long_enough).progress
    before, moments = _Values(first.notes), _moments(first)
    longest = _MOST_SLOWDOWN * first.seconds_at_work if moments else -math.inf

    def has_caught_up(progress: Progress) -> bool:
        return _moments(progress) >= moments or progress.seconds_at_work > longest

    second = run("seeded, patched", patched, has_caught_up)
    if second.failure and not has_caught_up(second.progress):
        return Comparison("", f"A seeded run with it did not get as far. {second.failure}")
    after = _Values(second.progress.notes)
    shared = {key for key in before.shared_with(after) if not _is_renumbered(key.path, shortened)}
    differing = before.differences(after) & shared
    reached = max((key.iteration for key in shared), default=0)
    if reached < _FEWEST_ITERATIONS:
        return Comparison("Seeded runs showed nothing to compare.", None)

    def explains_all(progress: Progress) -> bool:
        unsteady = _paths(before.differences(_Values(progress.notes)))
        return _paths(differing) <= unsteady or has_caught_up(progress)

    control = run("seeded, unpatched again", unpatched, explains_all) if differing else None
    unsteady = _paths(before.differences(_Values(control.progress.notes if control else [])))
    if changed := [key for key in differing if key.path not in unsteady]:
        key = min(changed, key=lambda k: (k.iteration, k.path not in before.arrays, len(k.path), k))
        doubt = f"In seeded runs, it changes `{key.path}` by iteration {key.iteration:,}."
        return Comparison("", doubt)

    agreed = _paths(shared) - unsteady
    account = f"Seeded runs with and without it agree on {len(agreed):,} values"
    account += f" up to iteration {reached:,}."
    if unsteady_arrays := unsteady & before.arrays:
        example = min(unsteady_arrays, key=lambda path: (len(path), path))
        account += f" Others, such as `{example}`, differ between unpatched runs too."
    return Comparison(account, None)

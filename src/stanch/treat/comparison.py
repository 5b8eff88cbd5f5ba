"""Compares what the job computes with and without a patch, in short seeded runs.

Clocks, threads and GPUs make some values differ whatever the seed. So a value counts against a
patch only if a second unpatched run gives it again. These runs are not the trials, since seeding
can change a job's memory: it makes eager TensorFlow leak.
"""

import math
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from stanch.treat.iterations import Anchor
from stanch.treat.overlay import Note, counting
from stanch.treat.patch import Edits, Patch, edited
from stanch.treat.run import Progress, Run
from stanch.treat.source import Source

Runner = Callable[[str, dict[Source, bytes], Callable[[Progress], bool]], Run]

_SECONDS_AT_WORK = 10
_FEWEST_ITERATIONS = 4
_MOST_SLOWDOWN = 3
_WITNESS = ascii(str(Path(__file__).with_name("witness")))
_UNCONFIRMED = "It computes in another way, and seeded runs could not show that it gives the same."


class _Key(NamedTuple):
    iteration: int
    who: str  # a process and its thread
    path: str


class _Values:
    """Workers that go by one name give a value several digests."""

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

    def has_moved(self, path: str) -> bool:
        return len({min(each) for key, each in self.digests.items() if key.path == path}) > 1


class Comparison(NamedTuple):
    account: str
    doubt: str | None


def _call_witness(function: str) -> str:
    """It needs nothing from the rest of the file, which a worker may get only a part of."""
    reach = f"(lambda path: {_WITNESS} in path or path.append({_WITNESS}))(__import__('sys').path)"
    return f"{reach}; __import__('stanch_witness').{function}()"


def _moments(progress: Progress) -> set[tuple[int, str]]:
    return {(iteration, who) for iteration, who, _ in progress.notes}


def _paths(keys: Iterable[_Key]) -> set[str]:
    return {key.path for key in keys}


def _is_renumbered(path: str, patches: list[Patch]) -> bool:
    """Whether it counts from the front of a container that a patch shortens."""
    names = (name for patch in patches for name in patch.shortens)
    return any(re.search(rf"\b{name}('\])?(\['\w+'\])?\[#?\d", path) for name in names)


def compare(run: Runner, patches: list[Patch], anchor: Anchor, seeded: set[Source]) -> Comparison:
    """Each file of `seeded` seeds the libraries once it has imported them."""
    watching = [Edits(source, opening=[_call_witness("seed")]) for source in seeded]
    noting = f"{counting(0)}; {_call_witness('note')}"
    watching.append(Edits(anchor.edits.source).before(anchor.statement, noting))
    unpatched = edited(watching)
    needs_agreement = any(patch.computes_anew for patch in patches)

    def is_long_enough(progress: Progress) -> bool:
        has_iterated = any(iteration >= _FEWEST_ITERATIONS for iteration, _ in _moments(progress))
        return has_iterated and progress.seconds_at_work >= _SECONDS_AT_WORK

    first = run("seeded, unpatched", unpatched, is_long_enough).progress
    before, moments = _Values(first.notes), _moments(first)
    longest = _MOST_SLOWDOWN * first.seconds_at_work if moments else -math.inf

    def has_caught_up(progress: Progress) -> bool:
        return _moments(progress) >= moments or progress.seconds_at_work > longest

    patched = edited([*watching, *(edits for patch in patches for edits in patch.edits)])
    second = run("seeded, patched", patched, has_caught_up)
    if second.failure and not has_caught_up(second.progress):
        return Comparison("", f"A seeded run with it did not get as far. {second.failure}")
    after = _Values(second.progress.notes)
    shared = {key for key in before.shared_with(after) if not _is_renumbered(key.path, patches)}
    differing = before.differences(after) & shared
    reached = max((key.iteration for key in shared), default=0)
    if reached < _FEWEST_ITERATIONS:
        return Comparison("Seeded runs showed nothing to compare.", _unless(not needs_agreement))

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
    is_telling = not unsteady_arrays and any(map(before.has_moved, agreed & before.arrays))
    return Comparison(account, _unless(is_telling or not needs_agreement))


def _unless(is_cleared: bool) -> str | None:
    return None if is_cleared else _UNCONFIRMED

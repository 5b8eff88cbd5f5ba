"""Runs generated programs with and without each patch, to test "It keeps the results"."""

import argparse
import contextlib
import difflib
import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
import traceback
from collections import Counter, defaultdict
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path

from diagnosis import StatedLeak
from draft import Program
from programs import TEXTBOOK, generate

from stanch.treat.editing.patch import edited
from stanch.treat.recipes import patches_for

# The syntax trees are cached for good, so each batch gets a new process.
_BATCH = 250
_COLUMNS = ("offered", "cleared", "cleared and changed", "uncleared and changed")


@dataclass
class Trial:
    patch: str
    effect: str | None
    is_changed: bool
    diff: str  # This has the diff of the code, and then that of the result.


@dataclass
class Outcome:
    program: str
    parts: list[str]
    twists: list[str]
    trials: list[Trial] = field(default_factory=list)
    error: str = ""  # This is set if the program or a recipe failed, so that nothing was learned.

    @property
    def false_claims(self) -> list[Trial]:
        return [trial for trial in self.trials if trial.effect is None and trial.is_changed]


def _write(files: dict[str, str], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (folder / name).write_text(text)


@contextlib.contextmanager
def _runner(python: str):
    """Yield a function that runs a program's files, and returns its result and its traceback."""
    env = os.environ | dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
    env |= {"PYTHONHASHSEED": "0", "CUDA_VISIBLE_DEVICES": ""}
    command = [python, Path(__file__).with_name("server.py")]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=env, text=True, **pipes) as server:

        def run(files: dict[str, str]) -> tuple[str, str]:
            with tempfile.TemporaryDirectory() as folder:
                _write(files, Path(folder))
                print(folder, file=server.stdin, flush=True)
                answer = json.loads(server.stdout.readline())
            return f"{answer['output']}\nended: {answer['ending']}\n", answer["details"]

        yield run


def _diff(old: str, new: str, name: str) -> list[str]:
    lines = difflib.unified_diff(old.splitlines(), new.splitlines(), name, name, n=1, lineterm="")
    return [line[:160] for line in lines]


def _patched(program: Program) -> list[tuple[str, str | None, dict[str, str]]]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        _write(program.files, folder)
        return [
            (
                patch.name,
                patch.effect,
                {Path(each.path).name: text.decode() for each, text in edited(patch.edits).items()},
            )
            for patch in patches_for(StatedLeak(program, folder))
        ]


def _check(program: Program, run, keep: Path | None) -> Outcome:
    outcome = Outcome(program.name, program.parts, program.twists)
    versions, patches = {"original": program.files}, []
    result, details = run(program.files)
    if not result.endswith("ended: ok\n"):
        outcome.error = f"It fails unpatched: {details or result}"
    elif run(program.files)[0] != result:
        outcome.error = "Two unpatched runs differ."
    else:
        try:
            patches = _patched(program)
        except Exception:
            outcome.error = f"A recipe failed: {traceback.format_exc()}"
    for number, (name, effect, texts) in enumerate(patches, 1):
        versions[f"{number}-{name}"] = files = program.files | texts
        new, _ = run(files)
        diff = [line for each in texts for line in _diff(program.files[each], texts[each], each)]
        changes = _diff(result, new, "result")
        diff += changes if len(changes) <= 12 else [*changes[:8], "...", *changes[-3:]]
        outcome.trials.append(Trial(name, effect, new != result, "\n".join(diff)))
    for name, files in versions.items() if keep else ():
        _write(files, keep / program.name.replace(" ", "-") / name)
    return outcome


def _check_batch(python: str, keep: Path | None, batch: list[int | Program]) -> list[Outcome]:
    with _runner(python) as run:
        programs = (generate(each) if isinstance(each, int) else each for each in batch)
        return [_check(program, run, keep) for program in programs]


def _report(outcomes: list[Outcome]) -> bool:
    """Print the outcomes, and return whether all is well."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    problems = 0
    for outcome in outcomes:
        title = f"{outcome.program} ({', '.join(outcome.parts + outcome.twists)})"
        found = [f"`{t.patch}` is cleared, but:\n{t.diff}" for t in outcome.false_claims]
        found += [outcome.error] * bool(outcome.error)
        is_textbook = any(outcome.program == program.name for program in TEXTBOOK)
        if is_textbook and all(trial.effect is not None for trial in outcome.trials):
            found.append(f"No patch is cleared: {[trial.effect for trial in outcome.trials]}")
        problems += len(found)
        for text in found:
            print(f"{title}: {text}\n")
        for trial in outcome.trials:
            is_cleared, is_changed = trial.effect is None, trial.is_changed
            flags = (True, is_cleared, is_cleared and is_changed, not is_cleared and is_changed)
            for name in (trial.patch, "all"):
                counts[name].update(dict(zip(_COLUMNS, map(int, flags), strict=True)))
    print(f"{'patch':18}", *_COLUMNS, sep="  ")
    for name in sorted(counts, key=lambda name: (name == "all", name)):
        print(f"{name:18}", *(f"{counts[name][c]:{len(c)}}" for c in _COLUMNS), sep="  ")
    plain = [outcome for outcome in outcomes if not outcome.twists]
    cleared = sum(any(trial.effect is None for trial in each.trials) for each in plain)
    print(f"\n{len(outcomes)} programs, of which {len(TEXTBOOK)} are from the textbook.")
    print(f"{cleared} of the {len(plain)} that have no twist get a cleared patch.")
    print(f"{sum(bool(outcome.error) for outcome in outcomes)} could not be checked.")
    return not problems


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", required=True, help="one that has NumPy and PyTorch")
    parser.add_argument("--count", type=int, default=2000)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--keep", type=Path, help="a folder for each program and its patches")
    parser.add_argument("--json", type=Path, help="a file for the outcome of each patch")
    options = parser.parse_args()
    work = [*TEXTBOOK, *range(options.first_seed, options.first_seed + options.count)]
    size = min(_BATCH, -(-len(work) // options.jobs))
    batches = [work[start : start + size] for start in range(0, len(work), size)]
    with multiprocessing.Pool(options.jobs, maxtasksperchild=1) as pool:
        checked = pool.imap(partial(_check_batch, options.python, options.keep), batches)
        outcomes = [outcome for batch in checked for outcome in batch]
    if options.json:
        options.json.write_text(json.dumps([asdict(outcome) for outcome in outcomes], indent=1))
    return 0 if _report(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())

"""Sorts the files of a folder into attempts: the runs that went on at the same time.

A starting run cannot know whether another machine's file belongs to a peer or to the run that it
replaces. Afterwards, the times in the files show which.
"""

import contextlib
import re
from dataclasses import dataclass
from pathlib import Path

from stanch.recording import MAGIC, SUFFIX, frames

# This matches the file names that folder.py makes.
_NAME = re.compile(
    r"(?P<task>.*?)(?:(?P<step>-step\d+)?(?P<slurm_job>(?:-restart\d+)?@\d+))?"
    rf"(?P<number>\+\d+)?(?:\.ray\d+)?\{SUFFIX}",
    re.S,
)


@dataclass
class _Run:
    """One `stanch run` with its Ray nodes. The tasks of one Slurm step count as one run."""

    slurm_job: str | None
    files: list[Path]
    began: float  # `began` and `ended` are Unix times.
    ended: float


def _runs_among(files: list[Path]) -> list[_Run]:
    """Group the files into runs, oldest first, leaving out those that cannot be read."""
    runs: dict[tuple[str, ...], _Run] = {}
    for path in files:
        if not (name := _NAME.fullmatch(path.name)):
            continue
        with contextlib.suppress(OSError, frames.DamagedError), path.open("rb") as file:
            status = path.stat()
            is_blank = status.st_size == len(MAGIC)  # The run is starting, or died at once.
            began, ended = (status.st_mtime,) * 2 if is_blank else frames.span_of(file)
            key = name["slurm_job"] or name["task"], name["step"], name["number"]
            run = runs.setdefault(key, _Run(name["slurm_job"], [], began, ended))
            run.files.append(path)
            run.began, run.ended = min(run.began, began), max(run.ended, ended)
    return sorted(runs.values(), key=lambda run: run.began)


def attempts_among(files: list[Path]) -> list[list[Path]]:
    """Return the files of each attempt, oldest attempt first.

    A machine that outlives another machine's restart is in both attempts.
    """
    runs = _runs_among(files) if files[1:] else []
    attempts: list[list[_Run]] = [[]]
    for run in runs:
        going = [r for r in attempts[-1] if r.slurm_job == run.slurm_job and r.ended >= run.began]
        if going != attempts[-1]:
            attempts.append(going)
        attempts[-1].append(run)
    found = [[path for run in attempt for path in run.files] for attempt in attempts]
    # A file that cannot be read is assigned to an attempt by its modification time.
    for path in set(files).difference(*found):
        written = path.stat().st_mtime
        found[sum(attempt[-1].began <= written for attempt in attempts[1:])].append(path)
    return [sorted(attempt) for attempt in found]

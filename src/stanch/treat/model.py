"""The result of `stanch fix`. These fields are its JSON, so add fields but never change any."""

from typing import Literal

from msgspec import Struct

from stanch.diagnose.model import Diagnosis, Finding, Line


class Figures(Struct):
    bytes_per_iteration: float
    is_upper_bound: bool  # This is true if the growth was too slow to measure.
    iterations_per_second: float
    bytes_per_second: float


class Change(Struct):
    name: str
    summary: str
    keeps_results: bool
    effect: str | None
    grounds: str = ""  # This says why the patch keeps the results, if it does.


class Trial(Struct):
    status: Literal["proved", "partial", "rejected"]
    reason: str
    patches: list[Change]
    keeps_results: bool
    diff: str
    after: Figures | None
    release: str | None = None  # This is set if a release was tried, as in pandas==1.3.5.
    comparison: str = ""  # This describes the seeded runs, if they ran and found no change.


class Advice(Struct):
    finding: Finding
    why_no_patch: str
    was_tried: bool = False  # The finding's own advice was tried as a patch, and rejected.
    edit: str = ""  # This is the edit to make by hand.


class Fix(Struct):
    outcome: Literal["proved", "no_leak", "not_proved", "undecided"]
    diagnosis: Diagnosis
    reason: str = ""  # This says why the outcome is undecided, if it is.
    iteration: Line | None = None
    before: Figures | None = None
    trials: list[Trial] = []
    advice: list[Advice] = []
    written: list[str] = []
    is_applied: bool = False  # The user's files had the patch before the trial.

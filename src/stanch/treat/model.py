"""The result of `stanch fix`. These fields are its JSON: add, never change."""

from typing import Literal

from msgspec import Struct

from stanch.diagnose.model import Diagnosis, Finding, Line


class Figures(Struct):
    bytes_per_iteration: float
    is_upper_bound: bool  # if so, the growth was too slow to measure
    iterations_per_second: float
    bytes_per_second: float


class Change(Struct):
    name: str
    summary: str
    keeps_results: bool
    effect: str | None
    grounds: str = ""  # why it keeps the results, if it does


class Trial(Struct):
    status: Literal["proved", "partial", "rejected"]
    reason: str
    patches: list[Change]
    keeps_results: bool
    diff: str
    after: Figures | None
    release: str | None = None  # like pandas==1.3.5, if it is that which was tried
    comparison: str = ""  # of seeded runs, if they were made and found no change


class Advice(Struct):
    finding: Finding
    why_no_patch: str
    was_tried: bool = False  # the finding's own advice, as a patch that was rejected
    edit: str = ""  # to make by hand


class Fix(Struct):
    outcome: Literal["proved", "no_leak", "not_proved", "undecided"]
    diagnosis: Diagnosis
    reason: str = ""  # why it is undecided
    iteration: Line | None = None
    before: Figures | None = None
    trials: list[Trial] = []
    advice: list[Advice] = []
    written: list[str] = []
    is_applied: bool = False  # the user's files had the patch before the trial

"""The right answer for a recording, which comes from its program and not from stanch."""

import re
from pathlib import Path
from typing import Literal

import msgspec

from stanch.diagnose.model import DeathCause, Reason, Verdict
from stanch.units import MB

LINES_READ = 2  # A user reads the first two lines of a finding, not a list of ten.
RATE_FACTOR, BOUND_FACTOR = 1.5, 1.25
Check = Literal["answer", "alarms", "45 s", "3 min", "1 h"]


class Shortfall(msgspec.Struct, forbid_unknown_fields=True):
    fault: str  # This is the check's exact wording, so that no other fault can hide behind it.
    why: str


class Answer(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    """docs/replay.md describes the fields."""

    source: str
    verdicts: list[Verdict]
    causes: list[str] = []
    also_accept: list[str] = []
    holders: list[str] = []
    lines: list[str] = []
    process: Literal["main", "child"] | None = None
    mb_per_min: float | None = None
    bound_mb: float | None = None
    fits: bool | None = None
    seconds_left: float | None = None
    death: DeathCause | None = None
    reason: Reason | None = None
    pool: str = "host"
    peak_mb: float | None = None
    culprits: list[str] = []
    notes: list[str] = []
    is_cured: bool = False
    falls_short: dict[Check, Shortfall] = {}


def _is_near(value, truth, factor):
    return truth is None or truth / factor <= value <= truth * factor


def _blames(finding, lines):
    return any(f"{Path(at.file).name}:{at.line}" in lines for at in finding.lines[:LINES_READ])


def _names(finding, holder):
    return re.search(rf"(?<!\w){re.escape(holder)}(?!\w)", finding.holder or "")


def mistakes(answer, diagnosis):
    """Return the names of the answer's fields that the diagnosis gets wrong."""
    found = [finding for finding in diagnosis.findings if finding.verdict == diagnosis.verdict]
    found = [finding for finding in found if answer.pool in (finding.pool, *finding.pools)]
    rate = sum(finding.bytes_per_second for finding in found) * 60 / MB
    bound = sum(finding.bound_bytes or 0 for finding in found) / MB
    process = found and ("main" if found[0].process.main else "child")
    causes = {finding.cause for finding in found}
    forecast, death, peak = diagnosis.forecast, diagnosis.death, diagnosis.peak
    peak = next((device.peak for device in diagnosis.devices if device.pool == answer.pool), peak)
    is_right = {
        "reason": (death and death.reason) == answer.reason,
        "verdicts": diagnosis.verdict in answer.verdicts,
        "causes": set(answer.causes) <= causes or causes & set(answer.also_accept),
        "holders": all(any(_names(f, holder) for f in found) for holder in answer.holders),
        # Every finding must be right, so blaming an innocent line fails.
        "lines": not answer.lines or (found and all(_blames(f, answer.lines) for f in found)),
        "process": answer.process in (None, process),
        "mb_per_min": _is_near(rate, answer.mb_per_min, RATE_FACTOR),
        "bound_mb": _is_near(bound, answer.bound_mb, BOUND_FACTOR),
        "fits": answer.fits in (None, forecast.fits),
        "seconds_left": _is_near(forecast.seconds_left or 0, answer.seconds_left, RATE_FACTOR),
        "death": (death and death.cause) == answer.death,
        "peak_mb": _is_near(peak.held_bytes / MB if peak else 0, answer.peak_mb, BOUND_FACTOR),
        "culprits": not answer.culprits or _blames(death or peak, answer.culprits),
        "notes": all(any(text in note for note in diagnosis.notes) for text in answer.notes),
    }
    return [name for name, right in is_right.items() if not right]

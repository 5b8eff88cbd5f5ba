"""Tones, which say how good the news is. A tone picks a word and a colour, but not the verdict."""

from typing import Literal

from stanch.diagnose.model import Diagnosis, Finding
from stanch.diagnose.pools import findings_in, forecasts_for

Tone = Literal["died", "leak", "too_large", "undecided", "spike", "bounded", "steady", "plain"]
GRAVEST_FIRST: tuple[Tone, ...] = (
    "died",
    "leak",
    "too_large",
    "undecided",
    "spike",
    "bounded",
    "steady",
    "plain",
)


def is_endless(finding: Finding) -> bool:
    """Return whether the user has declared this growth intended, and given it no size."""
    return finding.is_intended and finding.bound_bytes is None


def still_to_fill(findings: list[Finding]) -> int:
    return sum(f.bound_bytes - f.held_bytes for f in findings if f.bound_bytes is not None)


def buffers_overflow(diagnosis: Diagnosis, pool: str) -> bool:
    """Return whether the pool's buffers would not fit, even with every leak cured."""
    forecasts = forecasts_for(pool, diagnosis.machines)
    if diagnosis.verdict == "bounded" and not any(map(is_endless, diagnosis.findings)):
        return any(forecast.seconds_left is not None for forecast in forecasts)
    rooms = [f.room_bytes for f in forecasts if f.pool == pool and f.room_bytes is not None]
    return bool(rooms) and still_to_fill(findings_in(pool, diagnosis.findings)) > sum(rooms)


def tone_of(finding: Finding, diagnosis: Diagnosis) -> Tone:
    is_too_large = finding.bound_bytes is not None and buffers_overflow(diagnosis, finding.pool)
    return "too_large" if is_too_large else finding.verdict


def word_for(tone: Tone) -> str:
    return tone.replace("_", " ")

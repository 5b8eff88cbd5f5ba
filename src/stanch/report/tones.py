"""How good the news is. A tone decides the word and the colour; the verdict stays as it is."""

from typing import Literal

from stanch.diagnose.model import Diagnosis, Finding
from stanch.diagnose.pools import host_forecast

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


def still_to_fill(findings: list[Finding]) -> int:
    return sum((f.bound_bytes or 0) - f.held_bytes for f in findings if f.verdict == "bounded")


def buffers_overflow(diagnosis: Diagnosis) -> bool:
    """Whether the buffers would not fit, even with every leak cured."""
    if diagnosis.verdict == "bounded":
        return diagnosis.forecast.seconds_left is not None
    room = sum(host_forecast(machine).room_bytes or 0 for machine in diagnosis.machines)
    return still_to_fill(diagnosis.findings) > room


def tone_of(finding: Finding, diagnosis: Diagnosis) -> Tone:
    is_too_large = finding.verdict == "bounded" and buffers_overflow(diagnosis)
    return "too_large" if is_too_large else finding.verdict


def word_for(tone: Tone) -> str:
    return tone.replace("_", " ")

"""The command that the page suggests next. A recording has only the job's name to put in it."""

import shlex
from typing import NamedTuple

from stanch.diagnose.model import Diagnosis
from stanch.report.tones import Tone
from stanch.units import GB, MB


class NextCommand(NamedTuple):
    words: str
    purpose: str


def next_command(diagnosis: Diagnosis, tone: Tone) -> NextCommand | None:
    if diagnosis.kernels:  # A notebook has no command to run again.
        return None
    if diagnosis.verdict == "leak":
        words, purpose = "stanch fix", "it tries patches"
    elif tone in ("died", "too_large"):
        words, purpose = "stanch run", "it checks your change"
    elif tone == "undecided":
        words, purpose = "stanch run", "let it run longer"
    else:
        return None
    forecast, program = diagnosis.forecast, diagnosis.job.program
    if words == "stanch run" and forecast.limit_source == "--limit":
        size = forecast.limit_bytes or 0
        words += f" --limit {size // MB}M" if size % GB else f" --limit {size // GB}G"
    if program.endswith((".py", ".sh")):
        return NextCommand(
            f"{words} {shlex.quote(program)}", f"with the job's arguments; {purpose}"
        )
    return NextCommand(words, f"in front of the job's command; {purpose}")

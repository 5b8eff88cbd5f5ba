"""The one-line warnings that are given while the job runs."""

from collections.abc import Iterator

from stanch.diagnose.model import Diagnosis
from stanch.report import sentences


def alarms_in(diagnosis: Diagnosis, with_host: bool) -> Iterator[tuple[object, str]]:
    """Each comes with a key, so that it is raised only once."""
    time_left = sentences.time_left(diagnosis.forecast, with_host)
    for finding in diagnosis.findings:
        where = f" at {sentences.place(finding.lines[0])}" if finding.lines else ""
        held = f", held by {finding.holder}" if finding.holder else ""
        summary = f"{sentences.rate_and_process(finding, with_host)}{where}{held}."
        if finding.verdict == "leak":
            text = sentences.joined(f"LEAK {summary}", time_left, sentences.other_limit(finding))
            yield (finding.cause, finding.holder or where), text
        elif finding.verdict == "bounded" and _buffers_overflow(diagnosis):
            yield (
                "too large",
                sentences.joined(f"TOO LARGE: a buffer fills at {summary}", time_left),
            )


def _buffers_overflow(diagnosis: Diagnosis) -> bool:
    return diagnosis.verdict != "leak" and diagnosis.forecast.fits is False

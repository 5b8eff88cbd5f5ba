"""When the job will meet its limit, if its findings go on as they are."""

import math

from stanch.diagnose.model import Finding, Forecast, Verdict
from stanch.recording.events import Limit


def seconds_to_fill(room: float, endless: float, buffers: list[tuple[float, float]]) -> float:
    """`endless` is a rate; each buffer is a rate and the seconds until it stops."""
    elapsed = 0.0
    buffers = sorted(buffers, key=lambda buffer: buffer[1])
    for index, (_, until) in enumerate(buffers):
        rate = endless + sum(rate for rate, _ in buffers[index:])
        gained = rate * (until - elapsed)
        if gained > room:
            return elapsed + room / rate
        room, elapsed = room - gained, until
    return elapsed + room / endless if endless > 0 else math.inf


def forecast(
    host: str, limit: Limit | None, held: int, verdict: Verdict, findings: list[Finding]
) -> Forecast:
    if limit is None:
        return Forecast(host, None, None, 0, None, None, None)
    buffers = [
        (finding.bytes_per_second, finding.seconds_until_full or 0)
        for finding in findings
        if finding.verdict == "bounded"
    ]
    endless = sum(f.bytes_per_second for f in findings if f.verdict != "bounded")
    seconds = 0 if held > limit.size else seconds_to_fill(limit.room, endless, buffers)
    fits: bool | None = math.isinf(seconds) and verdict != "leak"
    if verdict == "undecided" and seconds and math.isinf(seconds_to_fill(limit.room, 0, buffers)):
        fits = None
    left = None if math.isinf(seconds) else round(seconds)
    return Forecast(host, limit.size, limit.source, held, limit.room, fits, left)

"""Forecasts when the job will meet the limit of each pool, if its findings go on as they are."""

import math

from stanch.diagnose.model import GRAVEST_FIRST, Finding, Forecast, Verdict
from stanch.diagnose.pools import Pool, Recurrence, findings_in, is_device
from stanch.diagnose.thresholds import peaks


def seconds_to_fill(room: float, endless: float, buffers: list[tuple[float, float]]) -> float:
    """Return the seconds until the room is used up, or infinity if it never is."""
    # `endless` is a rate that never stops. Each buffer is a rate and the seconds until it stops.
    elapsed = 0.0
    buffers = sorted(buffers, key=lambda buffer: buffer[1])
    for index, (_, until) in enumerate(buffers):
        rate = endless + sum(rate for rate, _ in buffers[index:])
        gained = rate * (until - elapsed)
        if gained > room:
            return elapsed + room / rate
        room, elapsed = room - gained, until
    return elapsed + room / endless if endless > 0 else math.inf


def _levels_off(finding: Finding) -> bool:
    """Return whether the growth ends, as a buffer's does, or a leak that Ray spills to disk."""
    return finding.bound_bytes is not None or finding.seconds_until_full is not None


def growth_within(seconds: float, findings: list[Finding]) -> float:
    return sum(
        f.bytes_per_second * min(seconds, f.seconds_until_full or 0 if _levels_off(f) else seconds)
        for f in findings
    )


def _seconds_to_spike(
    spike: Recurrence, room: float, endless: float, buffers: list[tuple[float, float]]
) -> float:
    """Return the seconds until the first spike for which there is no room."""
    # A spike can grow along with the job, as a checkpoint does.
    rate = endless + sum(rate for rate, _ in buffers)
    copies = 1 + min(peaks.MOST_COPIES, spike.bytes_per_second / rate) if rate else 1
    room = (room - spike.size) / copies
    seconds = seconds_to_fill(room, endless, buffers) if room > 0 else 0
    if math.isinf(seconds):
        return seconds
    return spike.next_in + spike.period * math.ceil(max(0, seconds - spike.next_in) / spike.period)


def forecast(host: str, pool: Pool, verdict: Verdict, findings: list[Finding]) -> Forecast:
    """Return one pool's forecast, given the job's verdict and findings over all pools."""
    limit, held, findings = pool.limit, pool.held, findings_in(pool.name, findings)
    if limit is None:
        return Forecast(host, None, None, held, None, None, None, pool.name)
    if verdict == "leak":  # The leak may be in another pool.
        verdict = min((f.verdict for f in findings), key=GRAVEST_FIRST.index, default="steady")
    buffers = [
        (finding.bytes_per_second, finding.seconds_until_full or 0)
        for finding in findings
        if _levels_off(finding)
    ]
    endless = sum(f.bytes_per_second for f in findings if not _levels_off(f))

    def seconds_at(endless: float) -> float:
        seconds = 0 if held > limit.size else seconds_to_fill(limit.room, endless, buffers)
        spike = pool.spike
        return min(
            seconds, _seconds_to_spike(spike, limit.room, endless, buffers) if spike else seconds
        )

    seconds = seconds_at(endless)
    fits: bool | None = math.isinf(seconds) and verdict != "leak"
    if verdict == "undecided" and seconds and math.isinf(seconds_at(0)):
        fits = None
    left, spike = (
        None if math.isinf(seconds) else round(seconds),
        pool.spike.size if pool.spike else 0,
    )
    return Forecast(host, limit.size, limit.source, held, limit.room, fits, left, pool.name, spike)


def time_left(forecast: Forecast) -> float:
    return math.inf if forecast.seconds_left is None else forecast.seconds_left


def tightest(forecasts: list[Forecast]) -> Forecast:
    """Return the forecast that runs out first. In a tie, prefer one that is not known to fit."""
    known = [forecast for forecast in forecasts if forecast.limit_bytes is not None] or forecasts
    return min(known, key=lambda forecast: (time_left(forecast), forecast.fits is True))


def most_urgent_first(findings: list[Finding], pool: str) -> list[Finding]:
    """Sort findings by verdict, and within a verdict put those of the given pool first."""
    # The time left is told with the first finding, so that must be of the pool which runs out.

    def urgency(finding: Finding) -> tuple[int, bool]:
        is_there = pool in (finding.pool, *finding.pools) or not any(
            map(is_device, (pool, finding.pool))
        )
        return GRAVEST_FIRST.index(finding.verdict), not is_there

    return sorted(findings, key=urgency)

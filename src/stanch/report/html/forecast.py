"""The chart of where one machine's memory is heading, on the same time axis as its timeline."""

from collections.abc import Iterator

import numpy as np

from stanch.diagnose.chart_data import MachineChart
from stanch.diagnose.fit.envelope import Series
from stanch.diagnose.forecast import growth_within
from stanch.diagnose.model import HOST_POOL, Diagnosis, Finding, Forecast
from stanch.diagnose.pools import findings_in
from stanch.report.html import shapes
from stanch.report.html.bands import Band, calm_tone, note_on
from stanch.report.html.shapes import Shape
from stanch.report.tones import GRAVEST_FIRST, Tone, still_to_fill, tone_of
from stanch.units import format_duration, format_size

_POINTS = 80
_MARGIN = 1.2
# Show a ceiling only within this many times the time left, or the death would be a speck.
_FURTHEST_CEILING = 5


def _horizon(left: float | None, findings: list[Finding], now: float) -> float:
    full = max((f.seconds_until_full or 0 for f in findings), default=0)
    if left is None:
        return _MARGIN * full or now
    is_worth_showing = all(f.bound_bytes for f in findings) and full < _FURTHEST_CEILING * left
    return _MARGIN * max(left, full * is_worth_showing) or now / 4


def _of_host(
    chart_data: MachineChart, past: list[Band], rows: list[int], ahead: Series, diagnosis: Diagnosis
) -> list[Band]:
    """Return one band for each tone, continued from where it stands in the timeline."""
    by_tone: dict[Tone, list[Finding]] = {}
    for finding in findings_in(HOST_POOL, chart_data.findings):
        by_tone.setdefault(tone_of(finding, diagnosis), []).append(finding)

    def so_far(bands: list[Band]) -> Series:
        return sum((band.values[rows] for band in bands), np.zeros(len(rows)))

    rest = so_far([band for band in past if band.tone not in by_tone])
    base, bands = float(chart_data.machine.forecast.held_bytes), []
    for tone in sorted(by_tone, key=GRAVEST_FIRST.index, reverse=True):
        values = so_far([band for band in past if band.tone == tone])
        coming = values[-1] + np.array([growth_within(each, by_tone[tone]) for each in ahead])
        bands.append(Band("", tone, note_on(tone, by_tone[tone]), np.append(values, coming)))
        base -= values[-1]
    rest = np.append(rest, np.full(len(ahead), max(0, base)))
    return [Band("", calm_tone(diagnosis), "", rest), *bands]


def _of_view(forecast: Forecast, ahead: Series, tone: Tone) -> list[Band]:
    """Return the band for /dev/shm or an rlimit, of which only the size and rate are known."""
    rate = (forecast.room_bytes or 0) / max(1, forecast.seconds_left or 0)
    return [Band("", tone, forecast.pool, forecast.held_bytes + rate * np.append(0, ahead))]


def _captions(chart_data: MachineChart, diagnosis: Diagnosis, now: float) -> Iterator[str]:
    forecast = chart_data.machine.forecast
    if diagnosis.job.state != "unfinished":
        yield f"As if the job had gone on. Now is {format_duration(now)} into it."
    if forecast.spike_bytes:
        yield f"The dotted line adds the {format_size(forecast.spike_bytes)} of a peak that recurs."
    elif (left := forecast.seconds_left) and forecast.pool == HOST_POOL:
        slow, fast = chart_data.range_of_pace()
        soonest, latest = format_duration(left / fast), format_duration(left / slow)
        yield f"Allowing for its changes of pace, it has {soonest} to {latest} left."


def forecast_of(
    chart_data: MachineChart, times: Series, past: list[Band], diagnosis: Diagnosis
) -> Shape | None:
    forecast, findings = chart_data.machine.forecast, chart_data.findings
    left, limit = forecast.seconds_left, shapes.limit_level(forecast)
    is_over = chart_data.machine.lost or (diagnosis.death and diagnosis.job.state != "unfinished")
    if is_over or limit is None or not (findings or left is not None):
        return None
    now = float(chart_data.times[-1])
    ahead = np.linspace(0, _horizon(left, findings, now), _POINTS)[1:]
    levels = [limit]
    if forecast.pool == HOST_POOL:
        last = max(0, int(np.searchsorted(times, now + 0.01)) - 1)
        rows = np.unique(np.linspace(0, last, _POINTS).astype(int))
        before = times[rows]
        bands = _of_host(chart_data, past, rows.tolist(), ahead, diagnosis)
        if findings and all(finding.bound_bytes for finding in findings):
            full = forecast.held_bytes + still_to_fill(findings)
            levels.append(shapes.level(f"buffers full: {format_size(full)}", bands[-1].tone, full))
    else:
        tones = [tone_of(finding, diagnosis) for finding in findings]
        tone = min(tones, key=GRAVEST_FIRST.index) if tones else "plain"
        before, bands = np.array([now]), _of_view(forecast, ahead, tone)
    marks = []
    if left is not None:
        label = f"runs out in {format_duration(left)}" if left else "at the limit"
        marks.append(shapes.mark(label, "died", now + left, limit["size"]))
    return {
        "title": "Forecast" if forecast.pool == HOST_POOL else f"Forecast of {forecast.pool}",
        "times": np.append(before, now + ahead).round(3).tolist(),
        "now": now,
        "bands": list(map(shapes.band, bands)),
        "spike": forecast.spike_bytes,
        "levels": levels,
        "marks": marks,
        "caption": " ".join(_captions(chart_data, diagnosis, now)),
    }

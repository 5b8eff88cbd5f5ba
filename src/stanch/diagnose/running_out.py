"""Finds growth that is about to reach a limit, whatever the verdict.

A job that loads its data climbs just like one that is about to die, until it stops. Only the room
that is left tells them apart, so nothing is said while a job that stopped now would fit.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from stanch.diagnose.composition import Composition, heaviest, name_of, place_of
from stanch.diagnose.model import HOST_POOL, Finding, Forecast, Line, ProcessName
from stanch.diagnose.pools import own_limits
from stanch.diagnose.thresholds import peaks
from stanch.diagnose.thresholds.growth import TELLING_SHARE
from stanch.recording.events import Limit, PeakReading, Reading
from stanch.recording.recording import Recording

_MOST_READINGS = 80


class RunningOut(NamedTuple):
    bytes_per_second: float
    seconds_left: float
    forecast: Forecast
    is_imminent: bool
    process: ProcessName
    line: Line | None


def is_nearly_full(limit: Limit) -> bool:
    return limit.room < peaks.SHARE_KEPT_FREE * limit.size


def _gauges(
    recording: Recording, last: Reading
) -> Iterator[tuple[Limit, Callable[[Reading], int]]]:
    """Yield each limit, with a function that reads what counts against it."""
    yield last.limit, lambda reading: reading.held
    if last.shared_space and last.shared.held:
        yield last.shared_space, lambda r: -r.shared_space.room if r.shared_space else 0
    for key, usage in last.processes.items():
        for limit in own_limits(recording.processes[key], usage).values():

            def used(
                reading: Reading, key: int = key, is_data: bool = limit.source == "RLIMIT_DATA"
            ) -> int:
                then = reading.processes.get(key)
                return 0 if then is None else then.data if is_data else then.address_space

            yield limit, used


def _steady_climb(readings: list[Reading], used: list[int], room: int) -> tuple[int, float] | None:
    """Return the first row and the rate of an even climb that will soon use up the room."""
    times, values = np.array([reading.time for reading in readings]), np.array(used, float)
    for first in range(len(times) - 4, -1, -1):
        edges = np.linspace(first, len(times) - 1, 4).round().astype(int)
        rates, seconds = np.diff(values[edges]) / np.diff(times[edges]), times[-1] - times[first]
        rate = float(np.median(rates))
        if rate <= 0 or rates.min() < TELLING_SHARE * rate or not values[first]:
            continue
        if seconds >= peaks.SHORTEST_CLIMB and room / rate < peaks.WARNING_SECONDS:
            return first, rate
    return None


def _imports(reading: Reading) -> int:
    return sum(usage.imports for usage in reading.processes.values())


def _forecast(recording: Recording, limit: Limit, held: int, seconds: float) -> Forecast:
    host, pool = recording.start.host, recording.device or HOST_POOL
    fits = None if seconds else False
    return Forecast(host, limit.size, limit.source, held, limit.room, fits, round(seconds), pool)


def _climb_since(recording: Recording, first: Reading, rate: float, limit: Limit) -> RunningOut:
    last = recording.readings[-1]
    rise = rate * (last.time - first.time)
    made_of = Composition.of(recording, last.processes, first.processes)
    places = heaviest(made_of.rises, rise / peaks.SMALLEST_LINE_SHARE * peaks.LEAST_CAUSE_SHARE)
    if last.shared.held - first.shared.held > rise / 2:
        places = list(filter(None, [place_of(recording, last.shared.site)]))
    was = {key: usage.share for key, usage in first.processes.items()}
    key = max(last.processes, key=lambda key: last.processes[key].share - was.get(key, 0))
    line, seconds = next(iter(made_of.lines(places)), None), limit.room / rate
    forecast = _forecast(recording, limit, last.held, seconds)
    return RunningOut(rate, seconds, forecast, is_nearly_full(limit), name_of(recording, key), line)


def _climbs(recording: Recording, findings: list[Finding]) -> Iterator[RunningOut]:
    readings = recording.readings[-_MOST_READINGS:]
    last = readings[-1]
    lasting = sum(finding.bytes_per_second for finding in findings if finding.verdict == "leak")
    for limit, gauge in _gauges(recording, last):
        used = [*map(gauge, readings)]
        if not limit.room or used[-1] < max(used):
            continue
        if climb := _steady_climb(readings, used, limit.room):
            first = readings[climb[0]]
            imported = _imports(last) - _imports(first)
            if imported <= peaks.IMPORTED_SHARE * (last.held - first.held):
                yield _climb_since(recording, first, climb[1], limit)
        elif limit is last.limit and limit.room < lasting * peaks.WARNING_SECONDS:
            # A leak under a saw-tooth makes no even climb.
            yield _climb_since(recording, readings[0], lasting, limit)


def find_running_out(recording: Recording, findings: list[Finding]) -> RunningOut | None:
    last = recording.readings[-1]
    has_survived_it = any(reading.held > last.held for reading in recording.readings)
    climbs = () if has_survived_it or not last.processes else _climbs(recording, findings)
    return min(climbs, key=lambda s: (not s.is_imminent, s.seconds_left), default=None)


def find_crossing(recording: Recording) -> tuple[Forecast, Line | None] | None:
    """Return a forecast and the heaviest line, if the last reading or peak is beyond --limit."""
    last = recording.readings[-1]
    moments: list[Reading | PeakReading] = [last, *recording.peak_readings[-1:]]
    top = max(moments, key=lambda moment: moment.held)
    if last.limit.source != "--limit" or top.held <= last.limit.size:
        return None
    made_of = Composition.of(recording, top.processes, {})
    line = next(iter(made_of.lines(heaviest(made_of.sizes, top.held))), None)
    return _forecast(recording, Limit(last.limit.size, 0, "--limit"), top.held, 0), line

"""Growth that would reach a limit before there could be a verdict."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from stanch.diagnose.composition import Composition, heaviest, name_of, place_of
from stanch.diagnose.model import Finding, Line, ProcessName
from stanch.diagnose.pools import own_limits
from stanch.diagnose.thresholds import peaks
from stanch.recording.events import Limit, Reading
from stanch.recording.recording import Recording

_MOST_READINGS = 40


class Surge(NamedTuple):
    bytes_per_second: float
    seconds_left: float
    limit: Limit
    process: ProcessName
    line: Line | None


def _gauges(
    recording: Recording, last: Reading
) -> Iterator[tuple[Limit, Callable[[Reading], int]]]:
    """Each limit, with how to read what counts against it."""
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
    """Where it began, and its rate. It must have lasted long enough for the time that is left."""
    times, values = np.array([reading.time for reading in readings]), np.array(used, float)
    if values[-1] < values.max():
        return None
    for first in range(len(times) - 4, -1, -1):
        edges = np.linspace(first, len(times) - 1, 4).round().astype(int)
        rates, seconds = np.diff(values[edges]) / np.diff(times[edges]), times[-1] - times[first]
        rate = float(np.median(rates))
        if rate <= 0 or rates.min() < peaks.EVEN_SURGE * rate or not values[first]:
            continue
        lasted = seconds >= max(peaks.SHORTEST_SURGE, peaks.SURGE_IN_TIME_LEFT * room / rate)
        if lasted and room / rate < peaks.WARNING_SECONDS:
            return first, rate
    return None


def _imports(reading: Reading) -> int:
    return sum(usage.imports for usage in reading.processes.values())


def find_surge(recording: Recording, findings: list[Finding]) -> Surge | None:
    readings = recording.readings[-_MOST_READINGS:]
    last = readings[-1]
    explained = sum(f.bytes_per_second for f in findings if f.verdict != "undecided")
    for limit, gauge in _gauges(recording, last) if last.processes else ():
        if not limit.room or not (
            climb := _steady_climb(readings, [*map(gauge, readings)], limit.room)
        ):
            continue
        first, rate = readings[climb[0]], climb[1]
        rise = gauge(last) - gauge(first)
        is_import = _imports(last) - _imports(first) > peaks.IMPORTED_SHARE * (
            last.held - first.held
        )
        has_survived_it = any(reading.held > last.held for reading in recording.readings)
        if is_import or has_survived_it or explained > peaks.EXPLAINED_SHARE * rate:
            continue
        made_of = Composition.of(recording, last.processes, first.processes)
        places = heaviest(made_of.rises, rise / peaks.SMALLEST_LINE_SHARE * peaks.LAST_STRAW)
        if last.shared.held - first.shared.held > rise / 2:
            places = list(filter(None, [place_of(recording, last.shared.site)]))
        was = {key: usage.share for key, usage in first.processes.items()}
        key = max(last.processes, key=lambda key: last.processes[key].share - was.get(key, 0))
        line = next(iter(made_of.lines(places)), None)
        return Surge(rate, limit.room / rate, limit, name_of(recording, key), line)
    return None

"""A recording's readings as series, up to the moment when the job began to shut down."""

import math
from collections.abc import Callable
from functools import cached_property
from itertools import chain, repeat
from operator import itemgetter

import numpy as np

from stanch.diagnose.trend import FLOOR, Series, Trend, find_trend
from stanch.recording.events import Process, Reading, Snapshot, Usage
from stanch.recording.recording import Recording
from stanch.units import KB, MB

LONGEST_SHUTDOWN = 15
_ALWAYS_SHUTDOWN = 1
_SHORTEST_STANDSTILL = 12
_SMALLEST_BURST = 256 * KB


def _sampled(reading: Reading) -> int:
    return sum(size for u in reading.processes.values() for size, _ in u.sites.values())


def _before_shutdown(readings: list[Reading]) -> list[Reading]:
    """Drop the last readings for as long as memory or processes are on their way out."""
    end = readings[-1].time
    tail = [r for r in readings if r.time >= end - LONGEST_SHUTDOWN]
    held, sampled = max(r.held for r in tail), max(map(_sampled, tail))
    count = sorted(len(r.processes) for r in tail)[len(tail) // 2]
    for reading in reversed(tail):
        is_whole = reading.held >= 0.95 * held and _sampled(reading) >= 0.95 * sampled
        is_early = reading.time <= end - _ALWAYS_SHUTDOWN
        if is_whole and is_early and len(reading.processes) >= count:
            return [r for r in readings if r.time <= reading.time]
    return [r for r in readings if r.time <= end - _ALWAYS_SHUTDOWN] or readings


class ProcessSeries:
    def __init__(self, recording: Recording, process: Process, readings: list[Reading]):
        own = [reading for reading in readings if process.id in reading.processes]
        self.process = process
        # A snapshot of a job that is shutting down shows its holders already gone.
        until = own[-1].time - _ALWAYS_SHUTDOWN if recording.end else math.inf
        taken = recording.snapshots.get(process.id, [])
        self.snapshots: list[Snapshot] = [snapshot for snapshot in taken if snapshot.time <= until]
        self.times: Series = np.array([reading.time for reading in own])
        self._usages = [reading.processes[process.id] for reading in own]
        self.last: Usage = self._usages[-1]

    def of(self, figure: Callable[[Usage], int]) -> Series:
        return np.array([figure(usage) for usage in self._usages], float)

    @cached_property
    def own(self) -> Series:
        """What it holds, less what its imports took."""
        return self.of(lambda usage: usage.anonymous - usage.imports)

    @cached_property
    def trend(self) -> Trend | None:
        return find_trend(self.times, self.own)

    @cached_property
    def sites(self) -> dict[int, Series]:
        """Only sites that are live at the end can be growing, and only if they still move."""
        live = list({site for usage in self._usages[-3:] for site in usage.sites})
        # This is most of a long report's time, so the loop over sites stays out of Python.
        rows = (map(usage.sites.get, live, repeat((0, 0))) for usage in self._usages)
        sizes = np.fromiter(map(itemgetter(0), chain.from_iterable(rows)), float)
        series = zip(live, sizes.reshape(len(self._usages), len(live)).T.copy(), strict=True)
        return {site: values for site, values in series if not self._is_done(site, values)}

    def _is_done(self, site: int, values: Series) -> bool:
        """The one-off bursts of a slow start-up would add up to a slope."""
        seconds = max(_SHORTEST_STANDSTILL, (self.times[-1] - self.times[0]) / 3)
        recent = values[max(0, int(np.searchsorted(self.times, self.times[-1] - seconds)) - 1) :]
        stands_out = values[-1] >= max(_SMALLEST_BURST, 3 * self.noise(site))
        return bool(stands_out and np.ptp(recent) <= min(0.02 * values[-1], FLOOR * seconds / 4))

    def noise(self, site: int) -> float:
        return self.last.sites.get(site, (0, 0))[1]

    @cached_property
    def imports_ended(self) -> float:
        """When the last burst of imports ended."""
        imports = self.of(lambda usage: usage.imports)
        earlier = np.interp(self.times - 2, self.times, imports)
        rising = np.flatnonzero(imports - earlier > 1 * MB)
        return float(self.times[rising[-1] if len(rising) else 0])


class Timeline:
    def __init__(self, recording: Recording) -> None:
        self.recording = recording
        readings = [reading for reading in recording.readings if reading.processes]
        self.readings = _before_shutdown(readings) if recording.end and readings else readings
        self.times: Series = np.array([reading.time for reading in self.readings])
        alive = self.readings[-1].processes if self.readings else {}
        self.processes = [
            ProcessSeries(recording, recording.processes[key], self.readings)
            for key in alive
            if key in recording.processes
        ]

    @cached_property
    def held(self) -> Series:
        return np.array([reading.held for reading in self.readings], float)

    def exact(self, figure: Callable[[Reading], float]) -> tuple[Series, Series]:
        """A series over the readings whose shares were measured."""
        readings = [reading for reading in self.readings if reading.exact]
        values = [figure(reading) for reading in readings]
        return np.array([r.time for r in readings]), np.array(values, float)

    def lost_sharing(self) -> tuple[Series, Series]:
        """Rises as forked workers write to pages that they shared with their parent."""
        forks = {s.process.id for s in self.processes if s.process.forked}
        lasting = [s.times[0] for s in self.processes if s.process.id in forks]
        times, values = self.exact(
            lambda reading: sum(u.share - u.anonymous for u in reading.processes.values())
        )
        since = times > min(lasting, default=np.inf)
        return times[since], values[since]

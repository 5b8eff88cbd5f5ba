"""Turns a recording's readings into series, up to the moment when the job began to shut down."""

import math
import signal
from collections import Counter
from collections.abc import Callable
from functools import cached_property
from itertools import chain, repeat
from operator import itemgetter

import numpy as np

from stanch.diagnose.model import HOST_POOL
from stanch.diagnose.pools import Pool
from stanch.diagnose.staircase import Staircase, find_staircase
from stanch.diagnose.thresholds import phases
from stanch.diagnose.trend import Series, Trend, find_trend
from stanch.recording.events import End, Process, Reading, Snapshot, Usage
from stanch.recording.recording import Recording


def sampled_bytes(reading: Reading) -> int:
    return sum(size for u in reading.processes.values() for size, _ in u.sites.values())


def _highest_to_last(sizes: list[int]) -> int:
    """Return the highest size that lasted several readings, so that a spike does not count."""
    count = min(len(sizes), phases.READINGS_OF_A_LEVEL)
    return max(min(sizes[first : first + count]) for first in range(len(sizes) - count + 1))


def _until_told_to_end(readings: list[Reading], end: End) -> list[Reading]:
    """Drop the readings of a slow shutdown after a signal, when a trainer saves and tears down."""
    if end.told_at is None or end.exit_code == -signal.SIGKILL:
        return readings
    is_slow = phases.SLOW_SHUTDOWN < end.time - end.told_at < phases.LONGEST_TOLD_SHUTDOWN
    return [r for r in readings if r.time <= end.told_at or not is_slow] or readings


def _before_shutdown(readings: list[Reading]) -> list[Reading]:
    """Drop the last readings, in which memory is being freed or processes are ending."""
    end = readings[-1].time
    tail = [r for r in readings if r.time >= end - phases.LONGEST_SHUTDOWN]
    held = phases.WHOLE_SHARE * _highest_to_last([r.held for r in tail])
    sampled = phases.WHOLE_SHARE * _highest_to_last([*map(sampled_bytes, tail)])
    count = sorted(len(r.processes) for r in tail)[len(tail) // 2]
    for reading in reversed(tail):
        is_whole = reading.held >= held and sampled_bytes(reading) >= sampled
        is_early = reading.time <= end - phases.ALWAYS_SHUTDOWN
        if is_whole and is_early and len(reading.processes) >= count:
            return [r for r in readings if r.time <= reading.time]
    return [r for r in readings if r.time <= end - phases.ALWAYS_SHUTDOWN] or readings


class ProcessSeries:
    """One process's readings as arrays over `times`, and its snapshots."""

    def __init__(self, recording: Recording, process: Process, readings: list[Reading]):
        own = [reading for reading in readings if process.id in reading.processes]
        self.process = process
        # A snapshot of a job that is shutting down shows its holders already gone.
        until = own[-1].time - phases.ALWAYS_SHUTDOWN if recording.end else math.inf
        taken = recording.snapshots.get(process.id, [])
        self.snapshots: list[Snapshot] = [snapshot for snapshot in taken if snapshot.time <= until]
        self.times: Series = np.array([reading.time for reading in own])
        self._usages = [reading.processes[process.id] for reading in own]
        self.last: Usage = self._usages[-1]

    def of(self, figure: Callable[[Usage], int]) -> Series:
        return np.array([figure(usage) for usage in self._usages], float)

    @cached_property
    def own(self) -> Series:
        """The memory that the process holds, less what its imports took."""
        return self.of(lambda usage: usage.anonymous - usage.imports)

    @cached_property
    def with_shared(self) -> Series:
        """The process's own memory, plus the shared memory that it has touched."""
        return self.own + self.of(lambda usage: usage.shared_resident)

    @cached_property
    def trend(self) -> Trend | None:
        return find_trend(self.times, self.own)

    @cached_property
    def sites(self) -> dict[int, Series]:
        """The series of each site that may be growing: those that are live and still move."""
        latest = self._usages[-phases.READINGS_OF_A_LIVE_SITE :]
        live = list({site for usage in latest for site in usage.sites})
        # This is most of a long report's time, so the loop over sites stays out of Python.
        rows = (map(usage.sites.get, live, repeat((0, 0))) for usage in self._usages)
        sizes = np.fromiter(map(itemgetter(0), chain.from_iterable(rows)), float)
        series = zip(live, sizes.reshape(len(self._usages), len(live)).T.copy(), strict=True)
        return {site: values for site, values in series if not self._is_done(site, values)}

    def _is_done(self, site: int, values: Series) -> bool:
        """Return whether a site has stood still. A start-up's bursts would add up to a slope."""
        age = self.times[-1] - self.times[0]
        seconds = max(phases.SHORTEST_STANDSTILL, phases.STANDSTILL_IN_AGES * age)
        recent = values[max(0, int(np.searchsorted(self.times, self.times[-1] - seconds)) - 1) :]
        least = max(phases.SMALLEST_BURST, phases.SMALLEST_BURST_IN_ERRORS * self.noise(site))
        still = min(phases.STILL_SHARE * values[-1], phases.STILL_RATE * seconds)
        is_still = values[-1] >= least and np.ptp(recent) <= still
        return bool(is_still and not find_staircase(self.times, values))

    @cached_property
    def staircases(self) -> dict[int, Staircase]:
        """The staircase of each site that grows in jumps."""
        found = {site: find_staircase(self.times, values) for site, values in self.sites.items()}
        return {site: own for site, own in found.items() if own}

    def scattered_in(self, sizes: Counter[int], time: float) -> int:
        """Return how many of a snapshot's bytes lie in sites that readings have only as a sum."""
        then = self._usages[int(np.argmin(abs(self.times - time)))].sites
        return sum(n for site, n in sizes.items() if site not in then and site not in self.sites)

    def noise(self, site: int) -> float:
        return self.last.sites.get(site, (0, 0))[1]

    @cached_property
    def imports_ended(self) -> float:
        """The time at which the last burst of imports ended."""
        imports = self.of(lambda usage: usage.imports)
        earlier = np.interp(self.times - phases.IMPORT_BURST_SECONDS, self.times, imports)
        rising = np.flatnonzero(imports - earlier > phases.IMPORT_BURST)
        return float(self.times[rising[-1] if len(rising) else 0])


class Timeline:
    """The whole job's readings, and a series for each process that is alive at the last."""

    def __init__(self, recording: Recording) -> None:
        self.recording = recording
        readings = [reading for reading in recording.readings if reading.processes]
        if recording.end and readings:
            readings = _before_shutdown(_until_told_to_end(readings, recording.end))
        self.readings = readings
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

    @property
    def pool(self) -> Pool:
        """The pool as it stood at the last reading. A device's size may be unknown."""
        last = self.readings[-1] if self.readings else None
        limit = last.limit if last and last.limit.size else None
        return Pool(HOST_POOL, last.held if last else 0, limit)

    def exact(self, figure: Callable[[Reading], float]) -> tuple[Series, Series]:
        """Return the times and values of a figure, for the readings whose shares were measured."""
        readings = [reading for reading in self.readings if reading.exact]
        values = [figure(reading) for reading in readings]
        return np.array([r.time for r in readings]), np.array(values, float)

    def object_store(self) -> tuple[Series, Series]:
        return self.exact(lambda reading: reading.shared.store.held if reading.shared.store else 0)

    def lost_sharing(self) -> tuple[Series, Series]:
        """Return a series that rises as forks write to pages that they shared with their parent."""
        forks = {s.process.id for s in self.processes if s.process.forked}
        lasting = [s.times[0] for s in self.processes if s.process.id in forks]
        times, values = self.exact(
            lambda reading: sum(u.share - u.anonymous for u in reading.processes.values())
        )
        since = times > min(lasting, default=np.inf)
        return times[since], values[since]

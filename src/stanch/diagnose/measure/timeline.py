"""Turns a recording's readings into series, up to the moment when the job began to shut down."""

import math
import signal
from collections import Counter
from collections.abc import Callable, Collection
from functools import cached_property
from itertools import chain, repeat
from operator import itemgetter

import numpy as np

from stanch.diagnose.fit.envelope import Series
from stanch.diagnose.fit.life import Life, fit
from stanch.diagnose.model import HOST_POOL
from stanch.diagnose.pools import Pool
from stanch.diagnose.thresholds import phases
from stanch.diagnose.thresholds.growth import (
    ERRORS,
    FILLING,
    FLOOR,
    SNAPSHOTS_COMPARED,
    TELLING_SHARE,
    TOLERANCE,
    Demand,
)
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
        self.recording, self.process = recording, process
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
    def sites(self) -> dict[int, Series]:
        """The series of each site that still has memory."""
        latest = self._usages[-phases.READINGS_OF_A_LEVEL :]
        live = list({site for usage in latest for site in usage.sites})
        # This is most of a long report's time, so the loop over sites stays out of Python.
        rows = (map(usage.sites.get, live, repeat((0, 0))) for usage in self._usages)
        sizes = np.fromiter(map(itemgetter(0), chain.from_iterable(rows)), float)
        return dict(zip(live, sizes.reshape(len(self._usages), len(live)).T.copy(), strict=True))

    @cached_property
    def life(self) -> Life | None:
        return fit(self.times, self.own, Demand())

    def stands_still(self, values: Series, noise: float) -> bool:
        """Return whether a series is too large to be waiting for a sample, and has not moved."""
        seconds = max(FILLING.seconds, TELLING_SHARE * (self.times[-1] - self.times[0]))
        recent = values[max(0, int(np.searchsorted(self.times, self.times[-1] - seconds)) - 1) :]
        is_large = values[-1] >= max(Demand.rise / 2, ERRORS * noise)
        return bool(is_large and np.ptp(recent) <= TOLERANCE * min(FLOOR * seconds, values[-1]))

    def seconds_running(self, sites: Collection[int], since: float) -> float:
        """Return for how long after that time the lines of these sites were seen to allocate."""
        known = self.recording.sites
        stacks = [known[site].stack for site in sites if site in known]
        first = max(1, int(np.searchsorted(self.times, since, side="right")))
        ran = {site for usage in self._usages[first:] for site in usage.running}
        ran = {site for site in ran if site in known and known[site].stack in stacks}
        is_running = np.array([not ran.isdisjoint(u.running) for u in self._usages[first:]], bool)
        for site in sites:
            is_running |= np.diff(self.sites[site][first - 1 :]) != 0
        # One stray allocation must not stand for all the time before it.
        gaps = np.diff(self.times[first - 1 :][np.append(True, is_running)])
        usual = np.diff(self.times[first - 1 :])[is_running]
        return float(np.minimum(gaps, Demand.steps * usual).sum())

    def pace_of(self, figure: Callable[[Snapshot], float | None], life: Life) -> float:
        """Return how fast a figure of the snapshots rose in that life, or 0 unless it kept on."""
        later = [s for s in self.snapshots if life.has_stopped and s.time > life.end]
        then = self.snapshots[: len(self.snapshots) - len(later[1:])]
        points = [(s.time, figure(s)) for s in then[-SNAPSHOTS_COMPARED:]]
        known = np.array([point for point in points if point[1] is not None])
        if len(known) < SNAPSHOTS_COMPARED:
            return 0
        paces = np.diff(known[:, 1]) / np.diff(known[:, 0])
        # A one-off jump in one gap must not pass for a pace.
        return max(0, float(min(paces.mean(), 2 * paces.min())))

    def free_heap_pace(self, life: Life) -> float:
        return self.pace_of(lambda snapshot: snapshot.heap.free if snapshot.heap else None, life)

    def scattered_in(self, sizes: Counter[int], time: float) -> int:
        """Return how many of a snapshot's bytes lie in sites that readings have only as a sum."""
        then = self._usages[int(np.argmin(abs(self.times - time)))].sites
        return sum(n for site, n in sizes.items() if site not in then and site not in self.sites)

    def noise(self, site: int) -> float:
        return self.last.sites.get(site, (0, 0))[1]

    @cached_property
    def _is_importing(self) -> Series:
        imports = self.of(lambda usage: usage.imports)
        earlier = np.interp(self.times - phases.IMPORT_BURST_SECONDS, self.times, imports)
        is_importing: Series = (imports - earlier > phases.IMPORT_BURST).astype(float)
        return is_importing

    @cached_property
    def imports_ended(self) -> float:
        """The time at which the last burst of imports ended."""
        rising = np.flatnonzero(self._is_importing)
        return float(self.times[rising[-1] if len(rising) else 0])

    @property
    def is_starting_up(self) -> bool:
        """Return whether it has just imported, and has never yet worked for long without."""
        rests = np.diff(self.times[[0, *np.flatnonzero(self._is_importing), -1]])
        return bool(rests[-1] < phases.LEAST_SECONDS_AFTER_IMPORTS and rests.max() < Demand.seconds)

    def seconds_at_work(self, life: Life) -> float:
        """Return the length of a life, less the time in which imports made the process grow."""
        is_within = (life.start < self.times[1:]) & (self.times[1:] <= life.end)
        return life.seconds - float(np.diff(self.times) @ (is_within * self._is_importing[1:]))

    @property
    def at_work_since(self) -> float:
        """The end of its imports, unless they go on for so long that they are part of its work."""
        is_long = self.imports_ended - self.times[0] > phases.LONGEST_WAIT_FOR_IMPORTS
        return float(self.times[0]) if is_long else self.imports_ended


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

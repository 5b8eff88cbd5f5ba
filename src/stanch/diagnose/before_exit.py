"""Picks earlier moments to diagnose, since the end of a process or of the job may hide a leak."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from stanch.diagnose.measure.timeline import sampled_bytes
from stanch.diagnose.model import Finding
from stanch.diagnose.thresholds.growth import Demand
from stanch.diagnose.thresholds.phases import (
    ATTEMPTS_LOOKED_AT,
    LEAST_LIFE_OF_RELEASED_LEAK,
    LONGEST_SHUTDOWN,
    SLOW_SHUTDOWN,
)
from stanch.recording.events import End, Process
from stanch.recording.recording import Recording
from stanch.units import format_duration


class Moment(NamedTuple):
    """The recording as it stood at an earlier time."""

    recording: Recording
    note: str = ""
    pid: int | None = None  # If this is set, only a leak of that process counts.

    def accepts(self, finding: Finding) -> bool:
        return finding.verdict == "leak" and self.pid in (None, finding.process.pid)


def _largest_to_have_ended(recording: Recording) -> tuple[Process, float] | None:
    """Return the largest process that had a snapshot and has ended, and when it was last seen."""
    last_seen = {
        key: (usage.share, reading.time)
        for reading in recording.readings
        for key, usage in reading.processes.items()
        if key in recording.snapshots and key in recording.processes
    }
    latest = recording.readings[-1]
    ended = [key for key in last_seen if key not in latest.processes]
    if not ended:
        return None
    key = max(ended, key=lambda key: last_seen[key])
    return recording.processes[key], last_seen[key][1]


def _peak_before_release(recording: Recording) -> float | None:
    """Return when a leak that had grown for most of the job's life was freed for good, or None."""
    alarms = [alarm.time for alarm in recording.alarms if alarm.kind == "leak"]
    if not alarms or recording.healings or recording.restarts:
        return None
    times = np.array([reading.time for reading in recording.readings])
    sizes = np.array([sampled_bytes(reading) for reading in recording.readings])
    peak = int(np.argmax(sizes))
    gain = sizes[peak] - np.interp(alarms[0] - Demand.seconds, times, sizes)
    after = sizes[times >= min(times[peak] + SLOW_SHUTDOWN, times[-1])]
    is_released = after.max() < sizes[peak] - gain / 2
    is_late = times[peak] >= max(alarms[0], LEAST_LIFE_OF_RELEASED_LEAK * times[-1])
    return float(times[peak]) if is_released and is_late else None


def last_moments(recording: Recording) -> Iterator[Moment]:
    """Yield the earlier moments at which a leak may still show, the latest first."""
    if not recording.alarms or not recording.readings:
        return
    alarm = recording.alarms[-1]
    # The evidence for the leak may lie in the readings that are left out as the shutdown.
    if recording.end and alarm.time > recording.readings[-1].time - LONGEST_SHUTDOWN:
        yield Moment(recording.until(alarm.time))
    for number, restart in list(enumerate(recording.restarts, 1))[::-1][:ATTEMPTS_LOOKED_AT]:
        yield Moment(recording.until(restart.time), f"This is attempt {number}, at its end.")
    if ended := _largest_to_have_ended(recording):
        process, time = ended
        note = f"{process.name} ended at {format_duration(time)}; this is as it was then."
        yield Moment(replace(recording.until(time), end=End(time, 0)), note, process.pid)
    if (peak := _peak_before_release(recording)) is not None:
        note = f"The job let go of it at {format_duration(peak)}; this is as it was then."
        yield Moment(recording.until(peak), note)

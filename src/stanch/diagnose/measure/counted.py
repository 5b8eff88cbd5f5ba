"""Makes a series for each holder on a device that only snapshots can count.

Snapshots lie up to 15 minutes apart, and a line between two of them would pass for a trend. So
only a holder that has risen in every gap gets a slope, which then runs on to the last reading.
"""

from collections import Counter
from dataclasses import replace
from itertools import pairwise

import numpy as np
from msgspec import structs

from stanch.diagnose.fit.envelope import Series
from stanch.diagnose.thresholds import devices
from stanch.diagnose.thresholds.growth import RECENT, Demand
from stanch.recording.events import Reading, Snapshot
from stanch.recording.recording import Recording


def is_counted(recording: Recording, process: int) -> bool:
    return any(snapshot.is_counted for snapshot in recording.snapshots.get(process, [])[-1:])


def is_long_enough(snapshots: list[Snapshot]) -> bool:
    latest = snapshots[-devices.COUNTED_SNAPSHOTS :]
    is_whole = len(latest) == devices.COUNTED_SNAPSHOTS
    return is_whole and latest[-1].time - latest[0].time >= Demand.seconds


def are_too_few(snapshots: list[Snapshot]) -> bool:
    """Return whether a process's verdict on a device is waiting for more snapshots."""
    return bool(snapshots) and snapshots[-1].is_counted and not is_long_enough(snapshots)


def _sizes(snapshot: Snapshot) -> Counter[int]:
    sizes = Counter(snapshot.unowned)
    for node in snapshot.nodes:
        sizes.update(node.sites)
    return sizes


def keeps_rising(snapshots: list[Snapshot]) -> bool:
    """Return whether a line has more on such a device in each of the latest snapshots."""
    if not (is_long_enough(snapshots) and snapshots[-1].is_counted):
        return False
    rising = _rising(snapshots[-devices.COUNTED_SNAPSHOTS :], np.array([0, snapshots[-1].time]))
    return any(np.ptp(values) >= RECENT.rise for values in rising.values())


def _rising(snapshots: list[Snapshot], times: Series) -> dict[int, Series]:
    """Return the series of each site that rose in every gap. It is flat before the first gap."""
    taken, sizes = [snapshot.time for snapshot in snapshots], [*map(_sizes, snapshots)]
    series = {}
    for site in sizes[-1]:
        values = [each[site] for each in sizes]
        if all(later > earlier for earlier, later in pairwise(values)):
            rate = (values[-1] - values[-2]) / (taken[-1] - taken[-2])
            series[site] = np.interp(times, taken, values) + rate * np.maximum(0, times - taken[-1])
    return series


def _redrawn(reading: Reading, key: int, rest: int, sites: dict[int, int]) -> Reading:
    usage, size = reading.processes[key], rest + sum(sites.values())
    own = structs.replace(
        usage, anonymous=size, share=size, sites={s: (n, 0) for s, n in sites.items()}
    )
    limit = structs.replace(reading.limit, room=max(0, reading.limit.room + usage.share - size))
    return structs.replace(reading, processes=reading.processes | {key: own}, limit=limit)


def between_snapshots(recording: Recording) -> Recording:
    readings = recording.readings
    times = np.array([reading.time for reading in readings])
    for key, taken in recording.snapshots.items():
        if not (is_counted(recording, key) and is_long_enough(taken)):
            continue
        latest = taken[-devices.COUNTED_SNAPSHOTS :]
        rising, last = _rising(latest, times), _sizes(latest[-1])
        rest = last.total() - sum(last[site] for site in rising)
        readings = [
            _redrawn(reading, key, rest, {site: int(v[row]) for site, v in rising.items()})
            if key in reading.processes and rising and reading.time >= latest[0].time
            else reading
            for row, reading in enumerate(readings)
        ]
    return replace(recording, readings=readings)

"""Measures what RSS, as `top` shows it, counts beyond held memory."""

import numpy as np

from stanch.diagnose.measure.timeline import Timeline
from stanch.recording.events import Reading

_START_UP_SHARE = 0.1  # Workers start and libraries load in this share of the run.


def summed(reading: Reading) -> int:
    return sum(usage.resident for usage in reading.processes.values())


def mapped_files(timeline: Timeline) -> int:
    usages = (series.last for series in timeline.processes)
    return sum(max(0, u.resident - u.anonymous - u.shared_resident) for u in usages)


def unheld_rise(timeline: Timeline) -> int:
    """Return by how much more summed RSS has risen than held memory, since start-up."""
    if not timeline.processes:
        return 0
    imported = max(
        (series.imports_ended for series in timeline.processes if series.process.main), default=0
    )
    row = np.searchsorted(timeline.times, max(imported, _START_UP_SHARE * timeline.times[-1]))
    first, last = timeline.readings[min(int(row), len(timeline.times) - 1)], timeline.readings[-1]
    return max(0, (summed(last) - last.held) - (summed(first) - first.held))

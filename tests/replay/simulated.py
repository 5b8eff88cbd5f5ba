"""Makes up the recording of a job that lives for hours or days, with one holder of a known kind."""

import numpy as np

from stanch.recording import events
from stanch.recording.recording import Recording
from stanch.units import GB, KB, MB

LINE = events.Place("/job/train.py", 10, "train")
ITEM, GRAIN = 16 * KB, 128 * KB
KINDS = ("leak", "late leak", "deque", "rollout", "load")
LEAKS = KINDS[:2]


def _seconds_of_work(times, rng):
    """Return how long the job has trained by each time. It evaluates or waits in between."""
    cycle, share = times[-1] / rng.uniform(4, 40), rng.uniform(0.2, 1)
    return times // cycle * cycle * share + np.minimum(times % cycle, cycle * share)


def _items(kind, stored, rng):
    """Return the first item that is still held and the last, and the holder's limit, if any."""
    limit = int(stored[-1] / rng.uniform(3, 20))
    if kind == "late leak":
        stored = np.maximum(0, stored - int(stored[-1] * rng.uniform(0.3, 0.7)))
    oldest = {"deque": np.maximum(0, stored - limit), "rollout": stored // limit * limit}
    stored = np.minimum(stored, limit) if kind == "load" else stored
    return oldest.get(kind, 0 * stored), stored, limit


def _snapshot(kind, time, length, size, born, limit):
    node = events.HolderNode(1, None, "global kept", "list", sites={1: size}, oldest=born)
    node.length, node.keeps = length, [LINE]
    if kind == "deque":
        node.ceiling = events.Ceiling(length, limit, "maxlen")
    elif kind not in LEAKS and length < limit:
        node.guards = [events.Ceiling(length, limit, "source" if kind == "load" else "code", LINE)]
    return events.Snapshot(1, time, 0, [node], {}, events.Garbage(), True, released_all=True)


def life_of(kind, hours, rng):
    """Return the recording, thinned as the doctor does, and the bytes a second that it stores."""
    end = hours * 3600
    times = np.unique(np.concatenate([np.linspace(0.5, end, 600), end - np.geomspace(1, end, 99)]))
    rate = rng.uniform(10, 200) * MB / 60
    stored = (_seconds_of_work(times, rng) * rate / ITEM).astype(int)
    oldest, newest, limit = _items(kind, stored, rng)
    marks = np.unique([*oldest, *newest])
    weights = np.cumsum(rng.poisson(np.diff(marks, prepend=0) * ITEM / GRAIN)) * GRAIN
    sizes = weights[np.searchsorted(marks, newest)] - weights[np.searchsorted(marks, oldest)]
    recording = Recording(events.Start("host", "train.py", 0, "0"))
    recording.add(events.Process(1, 1, "train.py", True, 0))
    recording.add(events.Site(1, [LINE], in_user_code=True))
    due = 0
    for row, (time, size) in enumerate(zip(times.tolist(), sizes.tolist(), strict=True)):
        length, has_stored = int(newest[row] - oldest[row]), newest[row] > newest[max(0, row - 1)]
        held, sites = 200 * MB + length * ITEM, {1: (size, int((size * GRAIN) ** 0.5))}
        usage = events.Usage(held, held, sites=sites, running=[1] * bool(has_stored))
        room = events.Limit(9000 * GB, 9000 * GB - held, "machine")
        recording.add(events.Reading(time, {1: usage}, events.SharedMemory(), room))
        if has_stored and time >= due:
            born, due = float(times[np.searchsorted(newest, oldest[row] + 1)]), time + 900
            recording.add(_snapshot(kind, time, length, size, born, limit))
    recording.thin()
    return recording, stored[-1] * ITEM / end

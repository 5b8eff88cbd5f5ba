"""Changes the life of a recorded job in ways that must not change what it is."""

import math
from dataclasses import replace as replace_fields

import numpy as np
from lengths import as_it_stood, seconds_at_work
from msgspec.structs import replace

from stanch.diagnose.diagnosis import diagnose
from stanch.recording.events import Alarm, Place, Site
from stanch.report.alarms import alarms_in
from stanch.units import MB

EVALUATION = Site(10**6, [Place("/job/evaluate.py", 1, "evaluate")], in_user_code=True)


def while_it_ran(recording):
    """Return the job just before its end, with the alarms that the doctor would give it then."""
    cut = as_it_stood(recording, seconds_at_work(recording))
    alarms = alarms_in(diagnose(cut), False, False)
    cut.alarms += [Alarm(cut.last_read - 1, alarm.text, alarm.kind) for alarm in alarms]
    return cut


def _on_clock(recording, clock):
    def moved(event):
        return replace(event, time=clock(event.time))

    def aged(snapshot):
        nodes = [replace(n, oldest=n.oldest and clock(n.oldest)) for n in snapshot.nodes]
        return replace(moved(snapshot), nodes=nodes)

    lists = ("readings", "peak_readings", "alarms", "cell_runs", "restarts", "notes")
    return replace_fields(
        recording,
        **{name: [*map(moved, getattr(recording, name))] for name in lists},
        processes={k: replace(p, started=clock(p.started)) for k, p in recording.processes.items()},
        snapshots={key: [*map(aged, taken)] for key, taken in recording.snapshots.items()},
        inventories={key: [*map(moved, taken)] for key, taken in recording.inventories.items()},
        devices={pool: _on_clock(own, clock) for pool, own in recording.devices.items()},
    )


def _idle(usage, extra):
    sites = usage.sites | {EVALUATION.id: (extra, 0)} if extra and usage.sites else usage.sites
    running = [EVALUATION.id] if extra else []
    sizes = {"anonymous": usage.anonymous + extra, "share": usage.share + extra}
    return replace(usage, **sizes, sites=sites, running=running)


def _with_rest(recording, at, seconds, extra):
    before = [reading for reading in recording.readings if reading.time <= at]
    times = np.linspace(at, at + seconds, min(200, 2 * round(seconds)) + 1)[1:].tolist()
    rest = [
        replace(last, time=time, processes={k: _idle(u, extra) for k, u in last.processes.items()})
        for last in before[-1:]
        for time in times
    ]
    return replace_fields(
        recording,
        readings=before + rest + recording.readings[len(before) :],
        devices={pool: _with_rest(own, at, seconds, 0) for pool, own in recording.devices.items()},
    )


def _interrupted(recording, share, seconds, extra=0):
    at = share * recording.last_read
    later = _on_clock(recording, lambda time: time + seconds * (time > at))
    later.sites = later.sites | {EVALUATION.id: EVALUATION}
    return _with_rest(later, at, seconds, extra)


def _seconds(rng):
    return math.exp(rng.uniform(math.log(20), math.log(7200)))


def quiet_tail(recording, rng):
    return _interrupted(recording, 1, _seconds(rng))


def pause(recording, rng):
    return _interrupted(recording, rng.uniform(0.2, 0.95), _seconds(rng))


def evaluation(recording, rng):
    share = min(1, rng.uniform(0.2, 1.5))
    return _interrupted(recording, share, _seconds(rng), int(rng.uniform(10, 300) * MB))


def slower_clock(recording, rng):
    factor = rng.uniform(1.2, 4)
    return _on_clock(recording, lambda time: time * factor)


def fewer_readings(recording, rng):
    first, *middle, last = recording.readings
    share = rng.uniform(0.3, 0.7)
    return replace_fields(
        recording, readings=[first, *(each for each in middle if rng.random() < share), last]
    )


CHANGES = (quiet_tail, pause, evaluation, slower_clock, fewer_readings)

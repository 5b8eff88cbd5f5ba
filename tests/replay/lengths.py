"""Makes shorter and longer recordings out of a stored one."""

from dataclasses import replace as replace_fields

from msgspec.structs import replace

from stanch.diagnose.measure.timeline import Timeline
from stanch.recording.events import End


def as_it_stood(recording, seconds):
    """Return the recording that the doctor had at that moment, while the job ran."""
    cut = recording.until(seconds)
    cut.alarms = [alarm for alarm in cut.alarms if alarm.time <= seconds]
    cut.notes = [note for note in cut.notes if note.time <= seconds]
    return cut


def seconds_at_work(recording):
    """Return the time until the job's shutdown began, which shows on a device first."""
    pools = [recording, *map(recording.on, recording.devices)]
    return min(float(Timeline(pool).times[-1]) for pool in pools)


def _scaled(value, factor, *fields):
    """Multiply these fields, and whatever numbers lie within them."""

    def times(part):
        if isinstance(part, dict):
            return {key: times(inner) for key, inner in part.items()}
        if isinstance(part, tuple):
            return tuple(map(times, part))
        return None if part is None else type(part)(part * factor)

    return value and replace(value, **{field: times(getattr(value, field)) for field in fields})


def _reading(reading, factor):
    sizes = (
        "anonymous",
        "share",
        "shared_resident",
        "imports",
        "sites",
        "resident",
        "heap",
        "reserved",
    )
    store = _scaled(reading.shared.store, factor, "held", "capacity")
    return replace(
        _scaled(reading, factor, "time"),
        processes={key: _scaled(usage, factor, *sizes) for key, usage in reading.processes.items()},
        shared=replace(
            _scaled(reading.shared, factor, "held", "capacity", "unmapped"), store=store
        ),
        limit=_scaled(reading.limit, factor, "size", "room"),
    )


def _snapshot(snapshot, factor):
    sizes = ("sites", "oldest", "untouched", "hidden_by_views", "item_bytes", "all_bytes")
    return replace(
        _scaled(snapshot, factor, "time", "unowned", "sampling_artifacts", "blocks", "untied"),
        owners=[_scaled(owner, factor, "sites") for owner in snapshot.owners],
        nodes=[_scaled(node, factor, *sizes) for node in snapshot.nodes],
        proofs=[_scaled(proof, factor, "freed", "sites", "orphans") for proof in snapshot.proofs],
        garbage=_scaled(snapshot.garbage, factor, "sites"),
        heap=_scaled(snapshot.heap, factor, "free", "trimmed"),
    )


def _measured(recording, factor):
    return replace_fields(
        recording,
        readings=[_reading(reading, factor) for reading in recording.readings],
        peak_readings=[],
        requests={},
        inventories={
            key: [replace(each, time=each.time * factor, held=[]) for each in taken]
            for key, taken in recording.inventories.items()
        },
        snapshots={
            key: [_snapshot(snapshot, factor) for snapshot in taken]
            for key, taken in recording.snapshots.items()
        },
        devices={pool: _measured(own, factor) for pool, own in recording.devices.items()},
    )


def _stretched(recording, factor):
    """Return the same job with every time and every size multiplied, so that all rates stay.

    Its warm-up, its noise and its saw-teeth grow too, which makes it harder than a real long run.
    """
    cut = as_it_stood(recording, seconds_at_work(recording))
    return replace_fields(
        _measured(cut, factor),
        processes={
            key: _scaled(process, factor, "started", "task_events_limit")
            for key, process in cut.processes.items()
        },
        alarms=[_scaled(alarm, factor, "time") for alarm in cut.alarms],
        cell_runs=[_scaled(run, factor, "time") for run in cut.cell_runs],
        restarts=[_scaled(restart, factor, "time") for restart in cut.restarts],
    )


def _at_length(recording, seconds):
    timeline = Timeline(recording)
    began = max((s.imports_ended for s in timeline.processes if s.process.main), default=0)
    at_work = seconds_at_work(recording)
    if began + seconds < at_work:
        end = End(began + seconds, -15, timed_out=True)
        return replace_fields(as_it_stood(recording, end.time), end=end)
    return _stretched(recording, seconds / at_work) if seconds > at_work else recording


def at_length(parts, seconds):
    """Stop a longer job that many seconds after its imports, or stretch a shorter one to fit."""
    return [_at_length(part, seconds) for part in parts]


def after_idling(recording, seconds):
    """Return the same job, as if it had first stood still for that long."""

    def later(event):
        return replace(event, time=event.time + seconds)

    def aged(snapshot):
        nodes = [replace(n, oldest=n.oldest and n.oldest + seconds) for n in snapshot.nodes]
        return replace(later(snapshot), nodes=nodes)

    cut = as_it_stood(recording, seconds_at_work(recording))
    idle = [replace(cut.readings[1], time=float(time)) for time in range(0, seconds, 5)]
    return replace_fields(
        cut,
        readings=idle + [later(reading) for reading in cut.readings[1:]],
        snapshots={key: [*map(aged, taken)] for key, taken in cut.snapshots.items()},
    )

"""Joins the diagnosis of each device to that of the host.

A device is examined by the same code as the host, as if it were a machine of its own. Only here
do its findings, its forecast and its death get its name.
"""

from msgspec.structs import replace

from stanch.diagnose.forecast import most_urgent_first, tightest, time_left
from stanch.diagnose.measure.timeline import Timeline
from stanch.diagnose.merge import merge_workers
from stanch.diagnose.model import GRAVEST_FIRST, HOST_POOL, Device, Diagnosis, Finish
from stanch.diagnose.pools import is_device
from stanch.diagnose.thresholds import devices
from stanch.diagnose.thresholds.phases import SAME_MOMENT_SECONDS
from stanch.recording.events import PeakReading
from stanch.recording.recording import Recording


def peak_of_a_step(recording: Recording, reading: PeakReading) -> PeakReading:
    """Return a device's reading with a step's short-lived memory, from a recent peak as high."""
    alike = [
        peak
        for peak in recording.peak_readings
        if 0 <= reading.time - peak.time < devices.FRESH_TOP_SECONDS
        and devices.SAME_HEIGHT * peak.held <= reading.held <= peak.held / devices.SAME_HEIGHT
    ]
    if not alike:
        return reading
    return PeakReading(reading.time, reading.held, reading.processes | alike[-1].processes)


def _device(pool: str, own: Diagnosis, timeline: Timeline) -> Device:
    last = timeline.readings[-1]
    usages = last.processes.values()
    return Device(
        host=own.job.host,
        pool=pool,
        verdict=own.verdict,
        held_bytes=own.forecast.held_bytes,
        lasting_bytes=min(own.forecast.held_bytes, sum(usage.anonymous for usage in usages)),
        cached_bytes=sum(usage.cached for usage in usages),
        outside_bytes=sum(usage.outside_allocator for usage in usages if usage.reserved),
        others_bytes=last.of_others,
        peak=own.peak,
        holders=own.holders,
    )


def _first_to_fail(finishes: list[Finish]) -> Finish | None:
    return min(finishes, key=lambda f: (f.fits, f.dies_at or 0, f.spare_bytes or 0), default=None)


def with_devices(
    host: Diagnosis, on_host: Timeline, found: list[tuple[Diagnosis, Timeline]]
) -> Diagnosis:
    """Join the diagnoses. A device that the job has left keeps only its leaks, peak and death."""
    now = on_host.times[-1] if on_host.readings else 0
    whole = replace(host, findings=list(host.findings), devices=[])
    machine, verdicts = host.machines[0], [host.verdict]
    notes = dict.fromkeys(host.notes, host.verdict)
    pools, deaths, finishes = list(machine.pools), [host.death], [host.finish]
    for own, timeline in found:
        pool = timeline.recording.device or HOST_POOL
        whole.devices.append(_device(pool, own, timeline))
        deaths.append(own.death and replace(own.death, pool=pool))
        if own.verdict == "leak" or timeline.times[-1] > now - SAME_MOMENT_SECONDS:
            whole.findings += [replace(finding, pool=pool) for finding in own.findings]
            verdicts.append(own.verdict)
            pools.append(replace(own.forecast, pool=pool))
            finishes.append(own.finish and replace(own.finish, pool=pool))
            is_as_early = own.verdict == host.verdict == "undecided" and not own.findings
            notes |= {
                f"On {pool}: {note}": own.verdict
                for note in own.notes[is_as_early:]
                if note not in host.notes
            }
    whole.verdict = min(verdicts, key=GRAVEST_FIRST.index)
    whole.forecast = tightest(pools)
    if whole.forecast.fits and any(each.limit_bytes is None for each in pools) and whole.findings:
        whole.forecast = replace(whole.forecast, fits=None)
    whole.machines = [replace(machine, verdict=whole.verdict, forecast=whole.forecast, pools=pools)]
    whole.findings = most_urgent_first(merge_workers(whole.findings), whole.forecast.pool)
    whole.death = min(filter(None, deaths), key=lambda death: death.seconds, default=None)
    whole.finish = _first_to_fail(list(filter(None, finishes)))
    # The first note is read as the reason for `undecided`.
    whole.notes = sorted(notes, key=lambda note: notes[note] != whole.verdict)
    return whole


def leading_pool(diagnosis: Diagnosis) -> str:
    """Return the pool that the report opens with. If all is well, it is the nearest to a limit."""
    pools = [each for machine in diagnosis.machines for each in machine.pools if each.limit_bytes]
    nearest = max(
        pools,
        key=lambda f: (-time_left(f), (f.held_bytes + f.spike_bytes) / (f.limit_bytes or 1)),
        default=diagnosis.forecast,
    )
    pool = (diagnosis.death or next(iter(diagnosis.findings), nearest)).pool
    return pool if is_device(pool) else HOST_POOL

"""Puts the parts of a recording together. Each machine is held against its own limit."""

from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from stanch.diagnose.diagnosis import diagnose
from stanch.diagnose.forecast import forecast, most_urgent_first, tightest, time_left
from stanch.diagnose.interventions import largest_footprint, summed_cures, summed_pauses
from stanch.diagnose.merge import merge_workers
from stanch.diagnose.model import (
    GRAVEST_FIRST,
    HOST_POOL,
    Alarm,
    Death,
    Diagnosis,
    Finding,
    Forecast,
    Machine,
    Peak,
    Verdict,
)
from stanch.diagnose.pools import VIEWS, Pool, Recurrence, rate_in
from stanch.diagnose.thresholds.phases import BRIEF_SECONDS, SAME_MOMENT_SECONDS
from stanch.recording.events import Limit
from stanch.recording.recording import Recording
from stanch.units import format_duration

_Timed = TypeVar("_Timed", Alarm, Death, Peak)


class _Part(NamedTuple):
    """One file of the recording. A Ray node that was seen too briefly has no say in the verdict."""

    recording: Recording
    diagnosis: Diagnosis
    has_a_say: bool

    @property
    def machine(self) -> Machine:
        return self.diagnosis.machines[0]

    @property
    def ended(self) -> float:
        return self.recording.start.unix_time + self.diagnosis.job.seconds


def _parts_of(recordings: list[Recording], diagnoses: list[Diagnosis]) -> list[_Part]:
    """Pair recordings with diagnoses. A briefly seen node has a say only if all nodes are brief."""
    brief = {
        index: diagnosis.job.seconds < BRIEF_SECONDS and not diagnosis.findings
        for index, diagnosis in enumerate(diagnoses)
        if recordings[index].start.ray_node
    }
    return [
        _Part(recording, diagnoses[index], not brief.get(index) or all(brief.values()))
        for index, recording in enumerate(recordings)
    ]


def _gravest(verdicts: list[Verdict]) -> Verdict:
    return min(verdicts, key=GRAVEST_FIRST.index, default="undecided")


def _shared_pool(name: str, parts: list[_Part]) -> Pool:
    """Return the pool that these parts share, with their summed size and their tightest limit."""
    own = [forecast for part in parts for forecast in part.machine.pools if forecast.pool == name]
    held = sum(forecast.held_bytes for forecast in own)
    limits = [
        Limit(f.limit_bytes, f.room_bytes, f.limit_source)
        for f in own
        if f.limit_bytes is not None and f.room_bytes is not None and f.limit_source
    ]
    limit = min(limits, key=lambda limit: limit.room, default=None)
    if limit and limit.source in ("--limit", "slurm"):
        limit.room = max(0, limit.size - held)
    # Runs need not spike together, so only the largest spike counts.
    size = max((forecast.spike_bytes for forecast in own), default=0)
    return Pool(name, held, limit, Recurrence(size, 0, 1, 0, None) if size else None)


def _forecast_of(host: str, pool: str, parts: list[_Part]) -> Forecast:
    """Return a machine's tightest forecast for a pool. Runs in separate cgroups share no limit."""
    if pool in VIEWS:
        return tightest([f for part in parts for f in part.machine.pools if f.pool == pool])
    groups: dict[int, list[_Part]] = {}
    for part in parts:
        readings = part.recording.readings
        cgroup = readings[-1].limit.group if readings and pool == HOST_POOL else 0
        groups.setdefault(cgroup, []).append(part)
    forecasts = []
    for group in groups.values():
        verdict = _gravest([part.diagnosis.verdict for part in group if part.has_a_say])
        findings = [finding for part in group for finding in part.diagnosis.findings]
        forecasts.append(forecast(host, _shared_pool(pool, group), verdict, findings))
    return tightest(forecasts or [forecast(host, Pool(pool, 0, None), "undecided", [])])


def _machine_of(parts: list[_Part], runs_ended: float) -> tuple[Machine, list[Finding]]:
    """Join a machine's parts. Of parts that ended before the others, only the leaks count."""
    latest = max(parts, key=lambda part: part.ended)
    # A node's times are on the clock of the run that watched it, so the two can be compared.
    was_left = latest.recording.start.ray_node and not latest.machine.lost
    now = max(latest.ended, runs_ended) if was_left else latest.ended
    current = [part for part in parts if part.ended > now - SAME_MOMENT_SECONDS]
    findings = [finding for part in current for finding in part.diagnosis.findings]
    earlier = [part for part in parts if not any(part is other for other in current)]
    past = [f for part in earlier for f in part.diagnosis.findings if f.verdict == "leak"]
    verdict = _gravest([part.diagnosis.verdict for part in current if part.has_a_say])
    names = dict.fromkeys([HOST_POOL, *(f.pool for part in current for f in part.machine.pools)])
    pools = [_forecast_of(latest.machine.name, name, current) for name in names]
    machine = Machine(
        name=latest.machine.name,
        verdict="leak" if past else verdict if current else "steady",
        lost=latest.machine.lost or any(part.machine.lost for part in current),
        ranks=sorted({rank for part in parts for rank in part.machine.ranks}),
        bytes_per_second=rate_in(HOST_POOL, findings),
        summed_rss_bytes=sum(part.machine.summed_rss_bytes for part in current),
        object_store=next(filter(None, (part.machine.object_store for part in current)), None),
        forecast=tightest(pools),
        pools=pools,
        mapped_file_bytes=sum(part.machine.mapped_file_bytes for part in current),
        unheld_rise_bytes=sum(part.machine.unheld_rise_bytes for part in current),
    )
    return machine, findings + past


def _urgency(machine: Machine) -> tuple[bool, float, int, str]:
    is_gone = machine.lost or machine.forecast.limit_bytes is None
    return is_gone, time_left(machine.forecast), GRAVEST_FIRST.index(machine.verdict), machine.name


def _notes(parts: list[_Part], verdict: Verdict) -> list[str]:
    """Return the notes of all parts. The report reads the first as the reason for `undecided`."""
    hosts: dict[str, dict[str, None]] = {}
    for part in sorted(parts, key=lambda p: not (p.has_a_say and p.diagnosis.verdict == verdict)):
        name, seconds = part.machine.name, format_duration(part.diagnosis.job.seconds)
        lost = [f"The node died or went out of reach, after {seconds} in view."]
        for note in part.diagnosis.notes + (lost if part.machine.lost else []):
            hosts.setdefault(note, {})[name] = None
    return [
        f"On {', '.join(names) if len(names) < 4 else f'{len(names)} machines'}: {note}"
        for note, names in hosts.items()
    ]


def _unexplained_share(parts: list[_Part]) -> float:
    rates = [rate_in(HOST_POOL, part.diagnosis.findings) for part in parts]
    shares = [part.diagnosis.unexplained_share for part in parts]
    weighted = sum(rate * share for rate, share in zip(rates, shares, strict=True))
    return round(weighted / sum(rates), 3) if sum(rates) else 0


def _weight_as_the_job(part: _Part, latest_end: float) -> tuple[bool, bool]:
    """Rank a run as the one that stands for the job: first one still going, then a failed one."""
    job = part.diagnosis.job
    goes_on = job.state == "unfinished" and part.ended > latest_end - SAME_MOMENT_SECONDS
    return goes_on, bool(job.signal or job.exit_code)


def _on_one_clock(event: _Timed, part: _Part, began: float) -> _Timed:
    return replace(event, seconds=round(event.seconds + part.recording.start.unix_time - began, 1))


def diagnose_job(recordings: list[Recording]) -> Diagnosis:
    return combine(recordings, [diagnose(recording) for recording in recordings])


def combine(recordings: list[Recording], diagnoses: list[Diagnosis]) -> Diagnosis:
    parts = _parts_of(recordings, diagnoses)
    if len(parts) == 1:
        return parts[0].diagnosis
    by_host: dict[str, list[_Part]] = {}
    for part in parts:
        by_host.setdefault(part.recording.start.host, []).append(part)
    runs = [part for part in parts if not part.recording.start.ray_node] or parts
    ended = max(part.ended for part in runs)
    results = [_machine_of(own, ended) for own in by_host.values()]
    machines = sorted((machine for machine, _ in results), key=_urgency)
    heard = {part.machine.name for part in parts if part.has_a_say}
    verdict = _gravest([machine.verdict for machine in machines if machine.name in heard])
    run = max(runs, key=lambda part: _weight_as_the_job(part, ended))
    began = min(part.recording.start.unix_time for part in parts)
    alarms = [_on_one_clock(a, part, began) for part in parts for a in part.diagnosis.alarms]
    deaths = [_on_one_clock(d, part, began) for part in parts if (d := part.diagnosis.death)]
    peaks = [_on_one_clock(p, part, began) for part in parts if (p := part.diagnosis.peak)]
    fullest = max(parts, key=lambda part: sum(held.bytes for held in part.diagnosis.holders))
    finishes = filter(None, (part.diagnosis.finish for part in parts))
    findings = merge_workers([finding for _, own in results for finding in own])
    fits = [m.forecast.fits for m in machines if m.name in heard and m.forecast.limit_bytes]
    unwatched = max(diagnosis.job.unwatched_seconds for diagnosis in diagnoses)
    return replace(
        run.diagnosis,
        verdict=verdict,
        job=replace(run.diagnosis.job, unwatched_seconds=unwatched),
        forecast=replace(machines[0].forecast, fits=False not in fits and (all(fits) or None)),
        unexplained_share=_unexplained_share(parts),
        findings=most_urgent_first(findings, machines[0].forecast.pool),
        machines=machines,
        versions={k: v for diagnosis in diagnoses for k, v in diagnosis.versions.items()},
        floor_bytes_per_second=max(part.diagnosis.floor_bytes_per_second for part in parts),
        notes=_notes(parts, verdict),
        alarms=sorted(alarms, key=lambda alarm: alarm.seconds),
        pauses=summed_pauses(recordings),
        healed=summed_cures(recordings),
        footprint=largest_footprint(recordings),
        death=min(deaths, key=lambda death: death.seconds, default=None),
        peak=max(peaks, key=lambda peak: peak.held_bytes, default=None),
        devices=[device for part in parts for device in part.diagnosis.devices],
        kernels=[kernel for part in parts for kernel in part.diagnosis.kernels],
        holders=fullest.diagnosis.holders,
        # One run's loop says nothing of what the others on its machine will take.
        finish=next((each for each in finishes if not each.fits), None),
    )

"""Puts the findings of a recording together with its forecast, its peak and its death."""

import dataclasses
import math
from typing import NamedTuple

from msgspec.structs import replace

from stanch.diagnose import rss
from stanch.diagnose.before_exit import last_moments
from stanch.diagnose.breakdown import breakdown_at
from stanch.diagnose.case import Case, case_of
from stanch.diagnose.death.account import account_of, survived_refusals
from stanch.diagnose.death.evidence import find_death
from stanch.diagnose.devices import peak_of_a_step, with_devices
from stanch.diagnose.finish import finish_of, size_to_fit
from stanch.diagnose.fit.envelope import slope_between
from stanch.diagnose.fit.life import growing
from stanch.diagnose.forecast import forecast, tightest
from stanch.diagnose.gaps import could_hide_growth, gaps_in, note_on, unwatched_seconds
from stanch.diagnose.interventions import largest_footprint, summed_cures, summed_pauses
from stanch.diagnose.judge.doubt import Creep, Doubt, doubt_about
from stanch.diagnose.judge.fill_time import unify_fill_times
from stanch.diagnose.judge.table import Ruling
from stanch.diagnose.kernels import kernels_in
from stanch.diagnose.measure.counted import between_snapshots
from stanch.diagnose.measure.timeline import Timeline
from stanch.diagnose.merge import merge_workers
from stanch.diagnose.model import (
    HOST_POOL,
    Alarm,
    Diagnosis,
    Finding,
    Job,
    Machine,
    MemoryShare,
    ObjectStore,
    Verdict,
)
from stanch.diagnose.no_snapshot import advise_on_room, told_notes
from stanch.diagnose.peaks import peak_of, recurrence_in, usual_at
from stanch.diagnose.pools import Pool, Recurrence, host_forecast, rate_in
from stanch.diagnose.probe_failures import note_on_probe_failures
from stanch.diagnose.thresholds.growth import FLOOR, RECENT
from stanch.diagnose.thresholds.reporting import SMALLEST_BLIND_PROCESS
from stanch.diagnose.views import views_of
from stanch.recording.events import NOT_STARTED_BY_STANCH, PeakReading
from stanch.recording.recording import Recording
from stanch.units import format_rate, signal_name

_RAY_DAEMONS = ("gcs_server", "raylet")  # Nobody expects lines of Python for these processes.
_MOST_REFUSALS = 2


class Examination(NamedTuple):
    """A diagnosis, with the case of the host that it was made from."""

    diagnosis: Diagnosis
    case: Case
    pools: "dict[str, Examination] | None" = None  # This is set if the job has used a device.

    def by_pool(self) -> "dict[str, Examination]":
        """Return the examination of each pool, made as if that pool were the host's memory."""
        return self.pools or {HOST_POOL: self}


def _unexplained_share(case: Case, findings: list[Finding]) -> float:
    timeline = case.timeline
    life = growing(timeline.times, timeline.held, RECENT) if findings else None
    explained = rate_in(HOST_POOL, (f for f in findings if f.verdict != "undecided"))
    # An undecided finding counts as unexplained, even if the job as a whole shows no life.
    rate = rate_in(HOST_POOL, findings)
    if life is not None:
        warm = min(case.processes[0].series.imports_ended, life.end - RECENT.seconds)
        rate = max(rate, slope_between(timeline.times, timeline.held, max(life.lately, warm)))
    return round(max(0, 1 - explained / rate), 3) if rate > 0 else 0


def _blind_spots(case: Case) -> list[str]:
    largest = max((p.series.last.anonymous for p in case.processes), default=0)
    return [
        f"{process.info.name} is seen from outside only: {process.info.blind}."
        for process in case.processes
        if process.info.blind not in (None, NOT_STARTED_BY_STANCH)
        and process.info.name not in _RAY_DAEMONS
        and process.series.last.anonymous >= min(largest, SMALLEST_BLIND_PROCESS)
    ]


def _job(recording: Recording) -> Job:
    start, end, attempts = recording.start, recording.end, 1 + len(recording.restarts)
    seconds = end.time if end else recording.last_read
    job = Job(start.program, start.host, "unfinished", None, None, round(seconds, 1), attempts)
    job.unwatched_seconds = round(unwatched_seconds(recording.gaps, seconds), 1)
    if earlier := next((p.earlier_seconds for p in recording.processes.values()), None):
        job.earlier_seconds = round(earlier, 1)
    if end is None:
        return job
    job.state, job.exit_code = "finished", end.exit_code
    if end.exit_code is not None and end.exit_code < 0:
        job.state, job.exit_code, job.signal = (
            "killed",
            None,
            signal_name(-end.exit_code),
        )
    if end.timed_out:
        job.state = "stopped"
    return job


def _between_spikes(timeline: Timeline, pool: Pool, spike: Recurrence | None) -> Pool:
    """Return the pool without any spike that the last reading caught, which would count twice."""
    usual = usual_at(timeline, math.inf) if spike else None
    if usual is None or pool.limit is None:
        return pool
    caught = pool.held - usual.held
    room = min(pool.limit.room + caught, max(0, pool.limit.size - pool.held + caught))
    return Pool(pool.name, pool.held - caught, replace(pool.limit, room=room), spike)


def _machine(
    case: Case, verdict: Verdict, findings: list[Finding], spike: Recurrence | None
) -> Machine:
    timeline = case.timeline
    recording, last = timeline.recording, timeline.readings[-1] if timeline.readings else None
    host, store = recording.start.host, last.shared.store if last else None
    own = _between_spikes(timeline, timeline.pool, spike)
    pools = [forecast(host, own, verdict, findings), *views_of(case, verdict)]
    return Machine(
        name=host,
        verdict=verdict,
        lost=bool(recording.end and recording.end.lost),
        ranks=sorted({p.rank for p in recording.processes.values() if p.rank is not None}),
        bytes_per_second=rate_in(HOST_POOL, findings),
        summed_rss_bytes=sum(series.last.resident for series in timeline.processes),
        object_store=ObjectStore(store.held, store.capacity) if store else None,
        forecast=tightest(pools),
        pools=pools,
        mapped_file_bytes=rss.mapped_files(timeline),
        unheld_rise_bytes=rss.unheld_rise(timeline),
    )


def _versions(recording: Recording, findings: list[Finding]) -> dict[str, str]:
    loaded = {
        name: version
        for snapshots in recording.snapshots.values()
        for snapshot in snapshots[-1:]
        for name, version in snapshot.versions.items()
    }
    loaded = {name: version for f in findings for name, version in f.packages.items()} | loaded
    return {**loaded, **recording.start.system, "stanch": recording.start.stanch_version}


def _note_on(ruling: Ruling) -> str:
    """Return what is worth saying of growth that makes no finding."""
    holder, life, ceiling = ruling.growth.holder, ruling.life, ruling.limit.ceiling
    if ceiling == "too slight" and (ruling.course == "grows" or not ruling.limit.floor):
        return ruling.limit.why
    if ruling.course == "dies away" and ceiling == "open" and not ruling.growth.total:
        slowed = f"{format_rate(ruling.rate)}, {life.decay:.0%} of its earlier rate"
        return (
            f"{holder.path if holder else 'Some memory'} still grows, but is dying away: {slowed}."
        )
    return ""


def _at_the_end(recording: Recording) -> Examination:
    timeline = Timeline(recording)
    case = case_of(timeline)
    findings = merge_workers(case.findings)
    unify_fill_times(findings)
    verdict = findings[0].verdict if findings else "steady"
    notes = [*filter(None, map(_note_on, case.rulings))]
    floor = max([FLOOR, *(r.limit.floor for r in case.rulings if r.course == "grows")])
    match doubt_about(timeline, case.rulings) if verdict in ("steady", "bounded") else None:
        case Doubt(reason):
            verdict, notes = "undecided", [reason, *notes]
        case Creep(higher_floor, text):
            floor, notes = higher_floor, [*notes, text]
    gaps = gaps_in(recording)
    if verdict != "leak" and could_hide_growth(gaps, recording.last_read):
        verdict, notes = "undecided", [*note_on(gaps), *notes]
    notes += [] if recording.device else [*note_on(gaps), *_blind_spots(case)]
    notes += [*told_notes(recording), *note_on_probe_failures(recording)]
    advise_on_room(recording, findings)
    spike = recurrence_in(timeline)
    machine = _machine(case, verdict, findings, spike)
    size_to_fit(host_forecast(machine), findings)
    now = float(timeline.times[-1]) if timeline.readings else 0
    is_over = recording.end and not recording.end.timed_out and not recording.end.exit_code
    diagnosis = Diagnosis(
        verdict=verdict,
        forecast=machine.forecast,
        unexplained_share=_unexplained_share(case, findings),
        findings=findings,
        machines=[machine],
        floor_bytes_per_second=floor,
        job=_job(recording),
        notes=list(dict.fromkeys(notes)),
        alarms=[Alarm(round(alarm.time, 1), alarm.text, alarm.kind) for alarm in recording.alarms],
        versions=_versions(recording, findings),
        pauses=summed_pauses([recording]),
        healed=summed_cures([recording]),
        footprint=largest_footprint([recording]),
        holders=_holders(timeline),
        kernels=kernels_in(timeline, case.findings),
        finish=None if is_over else finish_of(recording, now, machine, findings),
    )
    return Examination(diagnosis, case)


def _holders(timeline: Timeline) -> list[MemoryShare]:
    recording = timeline.recording
    last = usual_at(timeline, math.inf) if recording.inventories or recording.device else None
    if last is None:
        return []
    if recording.cell_runs and not recording.device:  # What the last cell made is no spike.
        last = timeline.readings[-1]
    moment = PeakReading(last.time, last.held, last.processes)
    return breakdown_at(
        recording, peak_of_a_step(recording, moment) if recording.device else moment
    )


def _add_extremes(diagnosis: Diagnosis, timeline: Timeline) -> None:
    """Add the peak and the death of the whole recording, even if the verdict is from earlier."""
    recording = timeline.recording
    evidence = find_death(recording)
    diagnosis.peak = peak_of(timeline, recurrence_in(timeline), evidence and evidence.moment)
    if evidence:
        diagnosis.death = account_of(recording, evidence, diagnosis.findings)
        diagnosis.forecast.fits = False
    else:
        diagnosis.notes += list(survived_refusals(recording))[:_MOST_REFUSALS]


def _with_earlier_moments(recording: Recording, latest: Examination) -> Examination:
    """Return an earlier examination if it shows a leak that only an ending has hidden since."""
    diagnosis = latest.diagnosis
    for moment in last_moments(recording) if diagnosis.verdict != "leak" else ():
        # The gaps are stated below, for the whole recording.
        earlier, case, _ = _at_the_end(dataclasses.replace(moment.recording, gaps=[]))
        if any(map(moment.accepts, earlier.findings)):
            earlier.job, earlier.machines[0].lost = diagnosis.job, diagnosis.machines[0].lost
            earlier.notes += filter(None, [moment.note, *note_on(gaps_in(recording))])
            return Examination(earlier, case)
    return latest


def _examine_pool(recording: Recording) -> Examination:
    latest = _at_the_end(recording)
    examination = _with_earlier_moments(recording, latest)
    _add_extremes(examination.diagnosis, latest.case.timeline)
    return examination


def examine(recording: Recording) -> Examination:
    on_host = _examine_pool(recording)
    devices = {
        name: _examine_pool(between_snapshots(recording.on(name)))
        for name in sorted(recording.devices)
        if recording.devices[name].readings
    }
    if not devices:
        return on_host
    found = [(own.diagnosis, own.case.timeline) for own in devices.values()]
    whole = with_devices(on_host.diagnosis, on_host.case.timeline, found)
    return Examination(whole, on_host.case, {HOST_POOL: on_host, **devices})


def diagnose(recording: Recording) -> Diagnosis:
    return examine(recording).diagnosis

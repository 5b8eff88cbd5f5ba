"""Runs every cause over a recording and puts the findings together."""

import signal
from typing import NamedTuple

from stanch.diagnose.case import Case
from stanch.diagnose.causes import all_causes
from stanch.diagnose.forecast import forecast
from stanch.diagnose.hindsight import last_moments
from stanch.diagnose.interventions import summed_cures, summed_pauses
from stanch.diagnose.merge import merge_workers
from stanch.diagnose.model import (
    Alarm,
    Diagnosis,
    Finding,
    Job,
    Machine,
    ObjectStore,
    Verdict,
)
from stanch.diagnose.timeline import Timeline
from stanch.diagnose.trend import FLOOR, TrendCriteria, find_trend, slope_between
from stanch.recording.events import NOT_STARTED_BY_STANCH
from stanch.recording.recording import Recording
from stanch.units import MB, format_duration, format_rate

_RECENT_GROWTH = TrendCriteria(seconds=15, slices=5, rise=8 * MB, share_of_age=0.01)
_RAY_DAEMONS = ("gcs_server", "raylet")  # nobody expects lines of Python for these
_MOST_FLOORS_SUMMED = 16
_SMALLEST_BLIND_PROCESS = 50 * MB


class Examination(NamedTuple):
    diagnosis: Diagnosis
    case: Case


def _doubt(case: Case) -> str | None:
    """Why the job cannot be called healthy yet, though nothing was found."""
    times, needed = case.timeline.times, TrendCriteria().seconds
    began = max((restart.time for restart in case.timeline.recording.restarts), default=0)
    watched = max(0, float(times[-1]) - began) if len(times) else 0
    if watched < needed:
        return (
            f"The job was watched for {format_duration(watched)}; "
            f"telling a leak from warm-up takes at least {format_duration(needed)}."
        )
    eldest = [p.series for p in case.patients if p.process.started < watched / 2]
    if eldest and watched < 3 * needed and watched - min(s.imports_ended for s in eldest) < 5:
        return "The job was still importing its libraries."
    trend = find_trend(times, case.timeline.held, _RECENT_GROWTH)
    if trend is None or trend.is_dying_away:
        return None
    rate = min(case.unexplained_rate(trend.start), case.unexplained_rate(trend.lately))
    if rate < max(4 * FLOOR, trend.rate / 2):
        return None
    # Ray alone has a dozen daemons and workers, which each creep under the floor.
    floor_of_all = min(len(case.patients), _MOST_FLOORS_SUMMED) * FLOOR
    if rate < floor_of_all:
        case.floor = floor_of_all
        case.notes.append(
            f"Its processes together grow by {format_rate(rate)}, with no cause found."
        )
        return None
    span = format_duration(trend.end - trend.start)
    return f"Memory has grown by {format_rate(rate)} for the last {span}, with no cause found yet."


def _unexplained_share(case: Case, findings: list[Finding]) -> float:
    timeline = case.timeline
    trend = find_trend(timeline.times, timeline.held, _RECENT_GROWTH) if findings else None
    if trend is None:
        return 0
    warm = min(case.patients[0].series.imports_ended, trend.end - _RECENT_GROWTH.seconds)
    rate = slope_between(timeline.times, timeline.held, max(trend.lately, warm))
    explained = sum(f.bytes_per_second for f in findings if f.verdict != "undecided")
    return round(max(0, 1 - explained / rate), 3) if rate > 0 else 0


def _blind_spots(case: Case) -> list[str]:
    largest = max((p.series.last.anonymous for p in case.patients), default=0)
    return [
        f"{patient.process.name} is seen from outside only: {patient.process.blind}."
        for patient in case.patients
        if patient.process.blind not in (None, NOT_STARTED_BY_STANCH)
        and patient.process.name not in _RAY_DAEMONS
        and patient.series.last.anonymous >= min(largest, _SMALLEST_BLIND_PROCESS)
    ]


def _signal_name(number: int) -> str:
    known = number in {int(member) for member in signal.Signals}
    return signal.Signals(number).name if known else f"signal {number}"


def _job(recording: Recording) -> Job:
    start, end, attempts = recording.start, recording.end, 1 + len(recording.restarts)
    if end is None:
        seconds = recording.readings[-1].time if recording.readings else 0
        return Job(start.program, start.host, "unfinished", None, None, round(seconds, 1), attempts)
    job = Job(
        start.program, start.host, "finished", end.exit_code, None, round(end.time, 1), attempts
    )
    if end.exit_code is not None and end.exit_code < 0:
        job.state, job.exit_code, job.signal = (
            "killed",
            None,
            _signal_name(-end.exit_code),
        )
    if end.timed_out:
        job.state = "stopped"
    return job


def _machine(timeline: Timeline, verdict: Verdict, findings: list[Finding]) -> Machine:
    recording, last = timeline.recording, timeline.readings[-1] if timeline.readings else None
    host, store = recording.start.host, last.shared.store if last else None
    limit, held = (last.limit, last.held) if last else (None, 0)
    return Machine(
        name=host,
        verdict=verdict,
        lost=bool(recording.end and recording.end.lost),
        ranks=sorted({p.rank for p in recording.processes.values() if p.rank is not None}),
        bytes_per_second=sum(finding.bytes_per_second for finding in findings),
        summed_rss_bytes=sum(series.last.resident for series in timeline.processes),
        object_store=ObjectStore(store.held, store.capacity) if store else None,
        forecast=forecast(host, limit, held, verdict, findings),
    )


def _versions(recording: Recording) -> dict[str, str]:
    loaded = {
        name: version
        for snapshots in recording.snapshots.values()
        for snapshot in snapshots[-1:]
        for name, version in snapshot.versions.items()
    }
    return {**loaded, **recording.start.system, "stanch": recording.start.stanch_version}


def _at_the_end(recording: Recording) -> Examination:
    timeline = Timeline(recording)
    case = Case(timeline)
    for cause in all_causes() if case.patients else ():
        cause.explain(case)
    for patient in case.patients:
        patient.count_by_step()
    findings = merge_workers(case.findings())
    verdict = findings[0].verdict if findings else "steady"
    doubt = _doubt(case) if verdict in ("steady", "bounded") else None
    if doubt:
        verdict = "undecided"
    notes = [*filter(None, [doubt]), *case.notes, *_blind_spots(case)]
    notes += [note.text for note in recording.notes]
    machine = _machine(timeline, verdict, findings)
    diagnosis = Diagnosis(
        verdict=verdict,
        forecast=machine.forecast,
        unexplained_share=_unexplained_share(case, findings),
        findings=findings,
        machines=[machine],
        floor_bytes_per_second=case.floor,
        job=_job(recording),
        notes=list(dict.fromkeys(notes)),
        alarms=[Alarm(round(alarm.time, 1), alarm.text) for alarm in recording.alarms],
        versions=_versions(recording),
        pauses=summed_pauses([recording]),
        healed=summed_cures([recording]),
    )
    return Examination(diagnosis, case)


def examine(recording: Recording) -> Examination:
    """A leak stays the answer when only the end of its process has hidden it."""
    latest = _at_the_end(recording)
    diagnosis = latest.diagnosis
    for moment in last_moments(recording) if diagnosis.verdict != "leak" else ():
        earlier, case = _at_the_end(moment.recording)
        if any(map(moment.accepts, earlier.findings)):
            earlier.job, earlier.machines[0].lost = diagnosis.job, diagnosis.machines[0].lost
            earlier.notes += filter(None, [moment.note])
            return Examination(earlier, case)
    return latest


def diagnose(recording: Recording) -> Diagnosis:
    return examine(recording).diagnosis

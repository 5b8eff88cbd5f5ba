"""Shared memory grows: ever more segments, or pages of a fixed set being written."""

from typing import Any

from stanch.diagnose.case import SHARES_CRITERIA, Case, Patient
from stanch.diagnose.causes._ceilings import being_written, ceiling_fields
from stanch.diagnose.lines import distinct
from stanch.diagnose.trend import Trend, find_trend, slope_between
from stanch.recording.events import Reading, SharedMemory

ORDER = 69


def _filling(case: Case, patient: Patient, shared: SharedMemory, rate: float) -> None:
    case.report(
        patient,
        None,
        **being_written(shared.held, shared.capacity, rate),
        lines=case.lines.stack(shared.site, "allocates"),
        holder="shared memory",
        why="The segments have a fixed size, and take memory as they are written.",
        advice="If they do not fit, make them smaller.",
    )


def _multiplying(case: Case, patient: Patient, shared: SharedMemory, trend: Trend) -> None:
    fields: dict[str, Any] = {
        "cause": "shared_memory_leak",
        "lines": case.lines.stack(shared.site, "allocates"),
        "why": "Shared-memory segments are closed but not unlinked. They stay in "
        "/dev/shm, where no process's size shows them.",
        "advice": "Call unlink() on each segment once its last reader is done.",
    }
    growth = None
    if shared.unmapped < shared.held / 2:
        patient = max(case.patients, key=lambda other: other.series.last.shared_resident)
        growth = patient.lengthening()
        patient.claim(lambda other: other is growth)
        fields["why"] = "Ever more shared-memory segments are kept mapped."
        fields["advice"] = "Close and unlink each one. Clone a DataLoader's batch to keep it."
    if growth and growth.holder:
        fields["lines"] = distinct(
            case.lines_of(growth), case.lines.stack(shared.site, "allocates")
        )
        if growth.holder.ceiling:
            age = max(0, trend.end - growth.holder.last.time)
            fields = ceiling_fields(growth.holder, shared.held, trend.rate, age)
    case.report(
        patient,
        growth,
        bytes_per_second=trend.rate,
        held_bytes=shared.held,
        proof=None,
        evidence=[f"The job has {shared.segments:,} segments."],
        **fields,
    )


def _outside_object_store(reading: Reading) -> int:
    shared = reading.shared
    return shared.held - (shared.store.held if shared.store else 0)


def explain(case: Case) -> None:
    timeline = case.timeline
    trend = find_trend(*timeline.exact(_outside_object_store), SHARES_CRITERIA)
    if trend is None or trend.is_dying_away:
        return
    if case.unexplained_rate(trend.start) < trend.rate / 2:
        return
    shared = timeline.readings[-1].shared
    patient = case.patient(shared.creator)
    capacity = timeline.exact(lambda reading: reading.shared.capacity)
    if slope_between(*capacity, trend.start) >= trend.rate / 2:
        _multiplying(case, patient, shared, trend)
    elif shared.capacity > shared.held:
        _filling(case, patient, shared, trend.rate)

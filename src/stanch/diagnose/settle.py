"""Asks each cause in turn, and gives its claims effect. Nothing else changes a case."""

from collections.abc import Iterable
from dataclasses import replace

from msgspec import structs

from stanch.diagnose.case import Case, Explained, ProcessCase
from stanch.diagnose.causes.order import ON_A_DEVICE, ORDER
from stanch.diagnose.claims import Claim, Excuse, Explanation, Postponement, Surcharge
from stanch.diagnose.findings import finding_from
from stanch.diagnose.one_leak import as_single_leaks
from stanch.diagnose.step_rate import counter_of, pace_of


def _surcharged(entry: Explained, claim: Surcharge) -> Explained:
    if entry.finding is not claim.finding:
        return entry
    rate = entry.finding.bytes_per_second + claim.bytes_per_second
    evidence = [*entry.finding.evidence, claim.evidence]
    finding = structs.replace(entry.finding, bytes_per_second=rate, evidence=evidence)
    return entry._replace(finding=finding)


def _granted(case: Case, process: ProcessCase, claim: Claim) -> ProcessCase:
    unclaimed = tuple(process.unclaimed_except(claim.takes))
    explained, settling_rate = process.explained, process.settling_rate
    match claim:
        case Explanation():
            explained += (Explained(finding_from(case, claim), claim.growth, claim.is_shared),)
        case Excuse():
            settling_rate += claim.settling_rate
        case Postponement():
            unclaimed += (claim.as_one,)
        case Surcharge():
            explained = tuple(_surcharged(entry, claim) for entry in explained)
    return replace(process, unclaimed=unclaimed, explained=explained, settling_rate=settling_rate)


def settle(case: Case, claims: Iterable[Claim]) -> Case:
    """Apply the claims. One to growth that is already taken is void, so nothing counts twice."""
    processes = {process.info.id: process for process in case.processes}
    notes, floor = case.notes, case.floor
    for claim in claims:
        process = processes[claim.process.info.id]
        if not set(claim.takes) <= set(process.unclaimed):
            continue
        processes[process.info.id] = _granted(case, process, claim)
        if isinstance(claim, Excuse):
            notes += (claim.note,) if claim.note else ()
            floor = max(floor, claim.floor or 0)
    return replace(case, processes=tuple(processes.values()), notes=notes, floor=floor)


def _counted_by_step(process: ProcessCase) -> ProcessCase:
    pace = pace_of(process.series.snapshots)
    explained = []
    for entry in process.explained:
        finding, staircase = entry.finding, entry.growth and entry.growth.staircase
        if staircase and (counter := counter_of(staircase, process.series.snapshots)):
            finding = structs.replace(finding, bytes_per_step=staircase.size, step_counter=counter)
        elif pace and finding.process_count == 1:
            by_step = pace.bytes_per_step(finding.bytes_per_second, entry.growth)
            finding = structs.replace(finding, bytes_per_step=by_step, step_counter=pace.counter)
        explained.append(entry._replace(finding=finding))
    return replace(process, explained=tuple(explained))


def settle_all_causes(case: Case) -> Case:
    order = ON_A_DEVICE if case.timeline.recording.device else ORDER
    for cause in order if case.processes else ():
        case = settle(case, cause.explain(case))
    single = (replace(p, explained=as_single_leaks(case, p.explained)) for p in case.processes)
    # Bytes per step are worked out last, since a later cause may have added to a rate.
    return replace(case, processes=tuple(map(_counted_by_step, single)))

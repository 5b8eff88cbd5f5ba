"""The heap grows with free space that lasting blocks keep it from giving back."""

from itertools import pairwise

from stanch.diagnose.case import Case, Patient
from stanch.units import MB, format_rate, format_size

ORDER = 60
# A heap gathers holes as a job warms up, so it takes much of them, or long.
_CLEAR_RISE, _CLEAR_SECONDS = 32 * MB, 300


def _free_space_rate(patient: Patient) -> float:
    heaps = [(s.time, s.heap.free) for s in patient.series.snapshots[-3:] if s.heap]
    rates = [
        (later[1] - earlier[1]) / (later[0] - earlier[0]) for earlier, later in pairwise(heaps)
    ]
    # One jump in free space is a buffer being dropped, not a trend.
    return min(sum(rates) / len(rates), 2 * min(rates)) if len(rates) > 1 else 0


def _charge_to_findings(patient: Patient, rate: float) -> None:
    """Holes between a leak's blocks come and go with the leak."""
    total = sum(finding.bytes_per_second for finding in patient.findings)
    for finding in patient.findings:
        share = rate * finding.bytes_per_second / max(1, total)
        if finding.verdict == "leak" and share > 0.05 * finding.bytes_per_second:
            finding.bytes_per_second += share
            finding.evidence.append(
                f"{format_rate(share)} of it is free heap that is trapped between its blocks."
            )


def explain(case: Case) -> None:
    for patient in case.patients:
        trend, unexplained = patient.size_trend, patient.unexplained_rate
        rate = min(unexplained, _free_space_rate(patient))
        if trend is None or rate <= 0 or rate < unexplained / 2:
            continue
        if rate < 3 * (trend.rate - unexplained):
            _charge_to_findings(patient, rate)
            continue
        seconds = trend.end - trend.start
        if rate * seconds < _CLEAR_RISE and seconds < _CLEAR_SECONDS:
            continue
        pins = patient.lengthening()
        if trend.is_dying_away or (pins and pins.holder and pins.holder.ceiling):
            continue
        patient.claim(lambda growth: growth is pins)  # noqa: B023
        heap = next(s.heap for s in reversed(patient.series.snapshots) if s.heap)
        proof = f"malloc_trim in a snapshot of the job gave back {format_size(heap.trimmed)}."
        case.report(
            patient,
            pins,
            cause="fragmentation",
            bytes_per_second=rate,
            held_bytes=heap.free,
            why="Small blocks that last are placed between large ones that are freed. "
            "malloc can neither reuse the holes nor give them back.",
            proof=proof if heap.trimmed >= heap.free / 4 else None,
            evidence=[f"malloc holds {format_size(heap.free)} of free space."],
            advice="Keep plain numbers (tensor.item()) or fill one preallocated array. Or "
            "run with MALLOC_MMAP_THRESHOLD_=65536, or with jemalloc.",
        )

"""The heap grows with free space that lasting blocks keep it from giving back."""

from collections.abc import Iterator
from itertools import pairwise

from stanch.diagnose.case import Case, Explained, ProcessCase
from stanch.diagnose.claims import Claim, Excuse, Explanation, Surcharge
from stanch.diagnose.model import HOST_POOL
from stanch.diagnose.pools import findings_in
from stanch.diagnose.thresholds import containers, unheld
from stanch.diagnose.trend import Trend, slope_between
from stanch.units import format_rate, format_size


def _free_space_rate(process: ProcessCase) -> float:
    snapshots = process.series.snapshots[-containers.SNAPSHOTS_COMPARED :]
    heaps = [(s.time, s.heap.free) for s in snapshots if s.heap]
    rates = [
        (later[1] - earlier[1]) / (later[0] - earlier[0]) for earlier, later in pairwise(heaps)
    ]
    if len(heaps) < containers.SNAPSHOTS_COMPARED:
        return 0
    return min(sum(rates) / len(rates), unheld.FREE_SPACE_IN_SLOWER_RATES * min(rates))


def _speed_up(process: ProcessCase, lately: float) -> float:
    """Return by what factor the leaks have sped up since snapshots measured the free heap."""
    snapshots, times = process.series.snapshots, process.series.times
    start, end = snapshots[-containers.SNAPSHOTS_COMPARED].time, snapshots[-1].time
    leaks = [growth for found, growth, _ in process.explained if growth and found.verdict == "leak"]
    then = sum(growth.value_at(end) - growth.value_at(start) for growth in leaks) / (end - start)
    now = sum(slope_between(times, growth.values, lately) for growth in leaks)
    return max(1, now / then) if then > 0 else 1


def _charged_to_leaks(process: ProcessCase, rate: float) -> Iterator[Surcharge]:
    """Add the free heap's growth to the leaks, as holes between their blocks come with them."""
    findings = findings_in(HOST_POOL, process.findings)
    total = sum(finding.bytes_per_second for finding in findings)
    for finding in findings:
        share = rate * finding.bytes_per_second / max(1, total)
        least = unheld.HOLES_WORTH_CHARGING * finding.bytes_per_second
        if finding.verdict == "leak" and share > least:
            text = f"{format_rate(share)} of it is free heap that is trapped between its blocks."
            yield Surcharge(process=process, finding=finding, bytes_per_second=share, evidence=text)


def _settling(process: ProcessCase, rate: float) -> Iterator[Excuse]:
    """Excuse slight growth, as far as snapshots show it to be free space in the heap."""
    is_slight = unheld.UNEXPLAINED_FLOOR <= process.unexplained_rate < unheld.SLIGHT_WITH_HOLES
    if is_slight and all(finding.verdict != "leak" for finding in process.findings):
        note = f"In {process.info.name}, free space in malloc's heap grows by {format_rate(rate)}."
        yield Excuse(process=process, note=note, settling_rate=rate, floor=unheld.SLIGHT_WITH_HOLES)


def _proved_leaks(process: ProcessCase) -> list[Explained]:
    return [e for e in process.explained if e.finding.verdict == "leak" and e.finding.proof]


def _trend_of_a_proved_leak(process: ProcessCase) -> Trend | None:
    """Return the trend of a proved leak, unless the process has given memory back."""
    # Holes open unevenly, so the size can stand still for a while as the leak goes on.
    if process.series.own[-1] < unheld.SIZE_STILL_HELD * process.series.own.max():
        return None
    growths = (leak.growth for leak in _proved_leaks(process))
    return next((growth.trend for growth in growths if growth and growth.trend), None)


def explain(case: Case) -> Iterator[Claim]:
    for process in case.processes:
        trend, unexplained = process.size_trend, process.unexplained_rate
        if trend is None and (trend := _trend_of_a_proved_leak(process)):
            unexplained = process.unexplained_since(trend.lately)
        rate = min(unexplained, _free_space_rate(process))
        if trend is None or rate <= 0:
            continue
        if rate < unheld.FRAGMENTATION_SHARE * unexplained:
            yield from _settling(process, rate)
            continue
        is_pinned_by_leak = bool(_proved_leaks(process))
        if is_pinned_by_leak or rate < unheld.HOLES_IN_FINDINGS * (trend.rate - unexplained):
            lately = process.unexplained_since(trend.lately)
            rate *= _speed_up(process, trend.lately)
            yield from _charged_to_leaks(process, min(rate, lately))
            continue
        seconds = trend.end - trend.start
        if rate * seconds < unheld.FRAGMENTATION_RISE and seconds < unheld.FRAGMENTATION_SECONDS:
            yield from _settling(process, rate)
            continue
        lasting = process.lengthening()
        if trend.is_dying_away or (lasting and lasting.holder and lasting.holder.ceiling):
            continue
        heap = next(s.heap for s in reversed(process.series.snapshots) if s.heap)
        proof = f"malloc_trim in a snapshot of the job gave back {format_size(heap.trimmed)}."
        yield Explanation(
            process=process,
            takes=[lasting] if lasting else [],
            growth=lasting,
            cause="fragmentation",
            bytes_per_second=rate,
            held_bytes=heap.free,
            why="Small blocks that last are placed between large ones that are freed. "
            "malloc can neither reuse the holes nor give them back.",
            proof=proof if heap.trimmed >= unheld.TRIM_PROVES * heap.free else None,
            release_is_proof=False,
            evidence=[f"malloc holds {format_size(heap.free)} of free space."],
            advice="Keep plain numbers (tensor.item()) or fill one preallocated array. Or "
            "run with MALLOC_MMAP_THRESHOLD_=65536, or with jemalloc.",
        )

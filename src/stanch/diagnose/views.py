"""Makes forecasts for the limits that only some of host memory counts against."""

from collections.abc import Iterator

from msgspec.structs import replace

from stanch.diagnose.case import Case, ProcessCase
from stanch.diagnose.fit.envelope import Series, slope_between
from stanch.diagnose.forecast import forecast, tightest
from stanch.diagnose.model import Finding, Forecast, Verdict
from stanch.diagnose.pools import ADDRESS_POOL, SHARED_POOL, Pool, own_limits
from stanch.diagnose.thresholds.growth import TELLING_SHARE, Demand


def _lately(times: Series, values: Series) -> float:
    return slope_between(times, values, min(times[-1] - Demand.seconds, times[-1] / 2))


def _as_seen(findings: list[Finding], pool: str, scale: float) -> list[Finding]:
    return [replace(f, pool=pool, bytes_per_second=scale * f.bytes_per_second) for f in findings]


def _of_process(process: ProcessCase, verdict: Verdict) -> Iterator[Forecast]:
    """Yield a forecast for each of a process's rlimits, by the growth measured against it."""
    # A leaked thread takes more address space than memory, and an array that fills takes none.
    series, findings = process.series, process.findings
    rate = sum(finding.bytes_per_second for finding in findings)
    leaked = sum(f.bytes_per_second for f in findings if f.verdict == "leak")
    for name, limit in own_limits(process.info, series.last).items():
        is_address = name == ADDRESS_POOL
        used = series.of(lambda usage: usage.address_space if is_address else usage.data)  # noqa: B023
        known = used > 0
        if known.sum() > 1:
            measured = _lately(series.times[known], used[known])
            seen = _as_seen(findings, name, max(measured, leaked) / rate) if rate else []
            yield forecast(
                series.recording.start.host, Pool(name, int(used[-1]), limit), verdict, seen
            )


def _of_shared_memory(case: Case, verdict: Verdict) -> Iterator[Forecast]:
    """Yield a forecast for /dev/shm if the growth shows there. Not all shared memory lies in it."""
    timeline = case.timeline
    findings = [
        replace(finding, bytes_per_second=rate)
        for process in case.processes
        for finding, _, ruling in process.explained
        if (rate := ruling.shared_rate)
    ]
    space = timeline.readings[-1].shared_space if findings else None
    if space is not None:
        taken = timeline.exact(lambda r: -r.shared_space.room if r.shared_space else 0)
        if _lately(*taken) >= TELLING_SHARE * sum(f.bytes_per_second for f in findings):
            pool = Pool(SHARED_POOL, space.size - space.room, space)
            host = timeline.recording.start.host
            yield forecast(host, pool, verdict, _as_seen(findings, SHARED_POOL, 1))


def views_of(case: Case, verdict: Verdict) -> list[Forecast]:
    """Return the forecasts for /dev/shm and, for each rlimit, of the first process to meet it."""
    by_pool: dict[str, list[Forecast]] = {}
    for process in sorted(case.processes, key=lambda process: -process.series.last.anonymous):
        for each in _of_process(process, verdict):
            by_pool.setdefault(each.pool, []).append(each)
    return [*_of_shared_memory(case, verdict), *map(tightest, by_pool.values())]

"""Memory keeps growing, and no other cause has claimed it. It is never called a leak."""

from collections.abc import Iterator

from stanch.diagnose.case import Case, ProcessCase
from stanch.diagnose.claims import Claim, Excuse, Explanation
from stanch.diagnose.growth import Growth
from stanch.diagnose.thresholds import reporting, trends, unheld
from stanch.diagnose.trend import Trend, slope_between
from stanch.recording.events import NOT_STARTED_BY_STANCH
from stanch.units import format_rate


def _creep(process: ProcessCase, rate: float, takes: list[Growth]) -> Excuse:
    note = f"{process.info.name} grows by {format_rate(rate)}, with no cause found."
    return Excuse(process=process, takes=takes, note=note, floor=unheld.UNEXPLAINED_FLOOR)


def _lacks_holder(growth: Growth) -> bool:
    return growth.holder.is_orphan if growth.holder else growth.kind != "garbage"


def _in_samples(process: ProcessCase, growth: Growth, trend: Trend) -> Claim:
    # One jump in the allocator's size would confirm a small rise, so a small rise needs a trend.
    seen = process.as_its_size_shows(trend) if growth.kind == "unowned" else trend
    is_small = seen.rate * (seen.end - seen.start) < trends.OF_SIZE.rise
    if not process.size_confirms(trend) or (is_small and not process.series.trend):
        return Excuse(process=process, takes=[growth])
    if is_small and growth.kind == "unowned" and seen.rate < unheld.UNEXPLAINED_FLOOR:
        return _creep(process, seen.rate, [growth])
    return Explanation(
        process=process,
        takes=[growth],
        growth=growth,
        verdict="undecided",
        cause="unknown",
        bytes_per_second=trend.rate,
        why="What this line allocates keeps growing. No holder has been found yet, and it "
        "may be a buffer or a cache that is still filling.",
        advice="Let the job run longer.",
    )


def _kind_of_memory(process: ProcessCase, trend: Trend) -> str:
    series = process.series
    in_heap = slope_between(series.times, series.of(lambda usage: usage.heap), trend.start)
    if in_heap > reporting.MOSTLY_IN_HEAP * trend.rate:
        return "Most of it is in malloc's main heap: small and medium arrays, or native objects."
    return (
        "Most of it is private memory outside malloc's main heap: large arrays, small Python "
        "objects, or what other threads allocate."
    )


def _in_size(case: Case, process: ProcessCase, own: float, in_job: float) -> Iterator[Claim]:
    """Explain growth that only the size shows. `own` and `in_job` are rates already explained."""
    trend, rate = process.size_trend, process.unexplained_rate - own
    if trend is None or trend.is_dying_away:
        return
    if process.findings or own:
        rate = min(rate, process.unexplained_since(trend.lately) - own)
    if rate < max(trends.FLOOR, unheld.UNEXPLAINED_SHARE * trend.rate):
        return
    if case.unexplained_rate(trend.start) - in_job < unheld.JOB_CONFIRMS * rate:
        return
    if rate < unheld.UNEXPLAINED_FLOOR:
        yield _creep(process, rate, [])
        return
    blind = process.info.blind
    reason = f"It is seen from outside only: {blind}." if blind else "No sample explains it."
    if blind == NOT_STARTED_BY_STANCH:
        reason = _kind_of_memory(process, trend)
    yield Explanation(
        process=process,
        verdict="undecided",
        cause="unknown",
        bytes_per_second=rate,
        why=f"The process keeps growing, and may be leaking or filling a buffer. {reason}",
        advice="Let the job run longer, and see whether it levels off.",
    )


def _rate_of(claims: list[Claim]) -> float:
    return sum(claim.bytes_per_second or 0 for claim in claims if isinstance(claim, Explanation))


def explain(case: Case) -> Iterator[Claim]:
    claims: list[Claim] = []
    for process in case.processes:
        own = [
            _in_samples(process, g, g.trend)
            for g in process.unclaimed
            if _lacks_holder(g) and g.trend
        ]
        claims += own
        claims += _in_size(case, process, _rate_of(own), _rate_of(claims))
    yield from claims

"""JAX compiles the same program again and again, since each call brings a new function object."""

from collections.abc import Iterator

from stanch.diagnose.case import Case
from stanch.diagnose.causes._frameworks import framework_growth, rising_counters, whole_rate
from stanch.diagnose.claims import Claim, Explanation
from stanch.diagnose.growth import merged
from stanch.diagnose.thresholds import frameworks


def explain(case: Case) -> Iterator[Claim]:
    for process in case.processes:
        for counter, gain in rising_counters(process, "programs")[:1]:
            growths = framework_growth(case, process.unclaimed, counter.framework)
            if counter.count < frameworks.FEWEST_TRACES or not growths:
                continue
            if not ((growth := merged(growths)).trend or process.size_trend):
                continue
            yield Explanation(
                process=process,
                takes=growths,
                growth=growth,
                cause="retracing",
                bytes_per_second=whole_rate(process, growth, growths),
                holder="JAX's caches of compiled programs",
                holder_detail=f"{counter.count:,} programs",
                why=f"`{counter.name}` is compiled again and again for the same shapes. JAX knows "
                "a function by its identity, and each call brings a new lambda or partial.",
                proof=f"JAX keeps {counter.count:,} programs, {gain:,} of them new since an "
                f"earlier snapshot. `{counter.name}` recurs among the newest, for the same shapes.",
                advice="Put jax.jit on the function around this call. Or make the inner function "
                "once, and pass what changes as arguments.",
            )

"""Helps the causes that a framework's own counters reveal."""

from collections.abc import Sequence
from itertools import pairwise

from stanch.diagnose.case import Case, ProcessCase
from stanch.diagnose.growth import Growth
from stanch.diagnose.thresholds import frameworks
from stanch.diagnose.trend import slope_between
from stanch.recording.events import Counter, Place

_LIBRARY_MARKS = {
    "tf.function": ("tensorflow", "_pywrap", "keras"),
    "tf.Graph": ("tensorflow", "_pywrap", "keras"),
    "jax.jit": ("jax", "xla"),
    "torch": ("torch", "libc10"),
}
_RUNTIMES = ("python", "libpython", "libstdc++", "libc.so")


def rising_counters(process: ProcessCase, kind: str) -> list[tuple[Counter, int]]:
    """Return the counters that rose between each pair of snapshots, and their total gains."""
    trees = process.comparison.trees if process.comparison else []
    counts = [{c.id: c.count for c in tree.snapshot.counters} for tree in trees]
    found = []
    for counter in trees[-1].snapshot.counters if trees else []:
        history = [count[counter.id] for count in counts if counter.id in count]
        # The last snapshot is the first with enough traces to list.
        if len(history) == 1 and kind == "traces":
            history.insert(0, 0)
        gain = history[-1] - history[0]
        steady = all(later > earlier for earlier, later in pairwise(history))
        if counter.kind == kind and steady and gain >= frameworks.SMALLEST_GAIN:
            found.append((counter, gain))
    return sorted(found, key=lambda pair: -pair[1])


def comes_from(case: Case, growth: Growth, framework: str) -> bool:
    """Return whether the framework, or the interpreter on its behalf, holds this growth."""
    marks = _LIBRARY_MARKS[framework]
    if growth.holder and not growth.holder.is_orphan:
        root = growth.holder.tree.lineage(growth.holder.node.key)[0].label
        return not growth.holder.node.keeps and (
            any(mark in root for mark in marks) or not growth.holder.ceiling
        )
    sites = case.lines.sites(growth.gains())
    library = sites[0][0].library if sites else ""
    is_runtime = not library or library.startswith(_RUNTIMES)
    return is_runtime or any(mark in library for mark in marks)


def on_the_lines_of(case: Case, known: Sequence[Growth], among: Sequence[Growth]) -> list[Growth]:
    def lines(growth: Growth) -> set[Place]:
        return case.lines.innermost(growth.gains(), most=frameworks.SITES_OF_A_FRAMEWORK)

    shared: set[Place] = set().union(*(lines(growth) for growth in known if growth.trend))
    return [growth for growth in among if lines(growth) & shared]


def framework_growth(case: Case, among: Sequence[Growth], framework: str) -> list[Growth]:
    """Return a framework's own growth, and what its helper libraries allocate on the same lines."""
    own = [growth for growth in among if comes_from(case, growth, framework)]
    helpers = on_the_lines_of(case, own, [growth for growth in among if not growth.holder])
    return [growth for growth in among if growth in own or growth in helpers]


def whole_rate(process: ProcessCase, growth: Growth, parts: list[Growth]) -> float:
    """Return the rate by the process's size, as a compiler keeps code and arenas unsampled."""
    series = process.series
    start = growth.trend.lately if growth.trend else series.imports_ended
    latest_start = series.times[-1] - frameworks.SHORTEST_RATE_SECONDS
    start = max(start, min(series.imports_ended, latest_start))
    others = sum(other.rate for other in process.unclaimed_except(parts) if other.trend)
    rate = slope_between(series.times, series.own, start) - others
    return rate if rate > frameworks.LEAST_SIZE_IN_SAMPLED * growth.rate else growth.rate

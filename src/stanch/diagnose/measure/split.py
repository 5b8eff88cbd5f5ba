"""Splits a process's sampled memory by who holds it.

Sites give the shape over time, and snapshots say who gained each site's bytes. A holder's series
is its share of each site's series.
"""

from collections import Counter
from collections.abc import Callable

import numpy as np

from stanch.diagnose.measure.growth import Growth, merged
from stanch.diagnose.measure.holders import Comparison
from stanch.diagnose.measure.snapshot_tree import SnapshotTree
from stanch.diagnose.measure.timeline import ProcessSeries
from stanch.diagnose.thresholds.growth import TOLERANCE
from stanch.recording.events import SCATTERED


def _by_line(whole: Growth) -> list[Growth]:
    """Split a growth into one for each line that grows by itself, and one for the rest."""
    series, known = whole.series, whole.series.recording.sites
    lines: dict[object, dict[int, float]] = {}
    for site, share in whole.shares.items():
        stack = known[site].stack if site in known else []
        lines.setdefault(stack[0] if stack else None, {})[site] = share
    growths = [Growth(series, whole.kind, shares) for shares in lines.values()]
    # The one-off bursts of a slow start-up would add up to a slope.
    rest = [g for g in growths if not g.life and not series.stands_still(g.values, g.noise)]
    return [g for g in growths if g.life] + ([merged(rest, whole.kind)] if rest else [])


def _gained(trees: list[SnapshotTree], of: Callable[[SnapshotTree], Counter[int]]) -> Counter[int]:
    """Return what the last snapshot has beyond the least of the others."""
    last, gained = of(trees[-1]), Counter[int]()
    for tree in trees[:-1]:
        gained |= last - of(tree)
    return gained


def _garbage(tree: SnapshotTree) -> Counter[int]:
    return Counter(tree.snapshot.garbage.sites)


def split_growth(series: ProcessSeries, comparison: Comparison | None) -> list[Growth]:
    if comparison is None:
        return _by_line(Growth(series, "unexamined", dict.fromkeys(series.sites, 1)))

    first, last, trees = comparison.first, comparison.last, comparison.trees
    garbage, unowned = _gained([first, last], _garbage), _gained(trees, lambda t: t.unowned)
    # These samples stand for nothing, or for what replaced older, unsampled data.
    void = _gained([first, last], lambda tree: Counter(tree.snapshot.sampling_artifacts))
    for turning in (h for h in comparison.holders if h.net_share < 1 and not h.accumulates):
        void += turning.growth
    holders = [h for h in comparison.holders if h.accumulates or (h.ceiling and h.net_share == 1)]
    for regrown in (holder for holder in holders if holder.is_regrown):
        for site, size in regrown.last.sites.items():
            if last.unowned[site] < 2 * size:  # Its next copy has no owner yet.
                del unowned[site]
    total = sum((h.growth for h in holders if h.last.time > first.time), garbage + unowned + void)
    # A holder that only the last snapshot has gets no verdict yet, but its bytes are not unowned.
    new = (h.growth for h in comparison.holders if len(h.states) == 1 and not h.ceiling)
    fresh = sum(new, Counter[int]())
    fresh = Counter({s: size for s, size in fresh.items() if TOLERANCE * size > total[s]})
    total += fresh

    def if_at_rest(gains: Counter[int]) -> Counter[int]:
        """Return the earlier gains of the sites that have rested since, and are still theirs."""
        return Counter({site: gain for site, gain in gains.items() if site not in recent})

    recent = set(total)
    gains = [h.growth if h.last.time > first.time else if_at_rest(h.growth) for h in holders]
    garbage += if_at_rest(_gained(comparison.history, _garbage))
    unowned += if_at_rest(_gained(comparison.history, lambda tree: tree.unowned))
    total = sum(gains, garbage + unowned + void + fresh)

    def shares(gains: Counter[int], net: float = 1) -> dict[int, float]:
        return {
            site: net * gain / total[site] for site, gain in gains.items() if site in series.sites
        }

    unexamined = {site: 1.0 for site in series.sites if site not in total} | shares(fresh)
    held = [
        Growth(series, "orphans" if h.is_orphan else "held", shares(gain, h.net_share), h)
        for h, gain in zip(holders, gains, strict=True)
    ]
    if SCATTERED in unexamined:
        # A leak may be spread over many light sites. No holder gets more of them than it gained.
        before, after = np.interp([first.time, last.time], series.times, series.sites[SCATTERED])
        whole = max(1, after - before, series.scattered_in(total, last.time))
        for growth, holder, own in zip(held, holders, gains, strict=True):
            if gain := holder.net_share * series.scattered_in(own, last.time):
                growth.shares[SCATTERED] = gain / whole
                unexamined[SCATTERED] -= gain / whole
    return [
        *held,
        Growth(series, "garbage", shares(garbage)),
        *_by_line(Growth(series, "unowned", shares(unowned))),
        *_by_line(Growth(series, "unexamined", unexamined)),
    ]

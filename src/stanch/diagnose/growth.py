"""Splits a process's growth by who holds it.

Sites give the shape over time, and snapshots say who holds each site's bytes. A holder's
series is its share of each site's series.
"""

import math
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from stanch.diagnose.holders import Comparison, Holder
from stanch.diagnose.staircase import Staircase, find_staircase
from stanch.diagnose.thresholds import ceilings, containers, sampling
from stanch.diagnose.thresholds.trends import FLOOR, TrendCriteria
from stanch.diagnose.timeline import ProcessSeries
from stanch.diagnose.trend import Series, Trend, find_trend, slope_between
from stanch.recording.events import SCATTERED
from stanch.recording.recording import Recording

Kind = Literal["held", "garbage", "unowned", "unexamined"]


@dataclass(eq=False)
class Growth:
    """One part of a process's sampled memory over time, which may or may not be growing.

    It is `held` by a holder, `garbage` in cycles, `unowned` by any Python object, or
    `unexamined` by snapshots.
    """

    series: ProcessSeries
    kind: Kind
    shares: dict[int, float]  # This maps each site to the share of it that belongs here.
    holder: Holder | None = None

    @cached_property
    def values(self) -> Series:
        total = np.zeros(len(self.series.times))
        for site, share in self.shares.items():
            total += share * self.series.sites[site]
        return total

    def value_at(self, time: float) -> float:
        return float(np.interp(time, self.series.times, self.values))

    @cached_property
    def noise(self) -> float:
        return math.hypot(*(self.series.noise(site) * s for site, s in self.shares.items()))

    @property
    def is_coarse(self) -> bool:
        """Return whether only a few heavy samples stand for this growth."""
        return bool(self.noise > sampling.COARSE * self.values[-1])

    @cached_property
    def trend(self) -> Trend | None:
        holder = self.holder
        criteria = ceilings.FILLING if holder and holder.ceiling else TrendCriteria()
        is_container = holder and holder.is_container
        margin = sampling.CONTAINER_RISE_IN_ERRORS if is_container else sampling.RISE_IN_ERRORS
        criteria = replace(criteria, rise=max(criteria.rise, margin * self.noise))
        grain = self.noise**2 / max(1, self.values[-1])
        trend = find_trend(self.series.times, self.values, criteria, grain)
        is_kept = holder and (is_container or holder.ceiling or holder.is_regrown)
        by_jumps = self.staircase.trend if self.staircase and is_kept else None
        return by_jumps or self._weighed_trend(trend) or trend or self._coarse_trend()

    @cached_property
    def staircase(self) -> Staircase | None:
        has_any = not self.series.staircases.keys().isdisjoint(self.shares)
        return find_staircase(self.series.times, self.values) if has_any else None

    def _coarse_trend(self) -> Trend | None:
        """Return a trend for a few heavy samples, which rise unevenly, if the process grows too."""
        times, values = self.series.times, self.values
        is_usable = self.noise < sampling.TOO_COARSE * values[-1]
        size = self.series.trend if self.is_coarse and is_usable else None
        if size is None:
            return None
        first, middle, last = np.interp(np.linspace(size.start, size.end, 3), times, values)
        seconds, rise = size.end - size.start, float(last - first)
        if min(middle - first, last - middle) < sampling.COARSE_RISE_IN_EACH_HALF * rise:
            return None
        if rise < sampling.COARSE_RISE_IN_ERRORS * self.noise:
            return None
        deepest_fall = (np.maximum.accumulate(values) - values)[times >= size.start].max()
        if deepest_fall > sampling.COARSE_DEEPEST_FALL * rise:
            return None
        if rise < sampling.COARSE_SHARE_OF_SIZE * size.rate * seconds:
            return None
        return Trend(min(size.rate, rise / seconds), size.start, size.end)

    def _rate_while_weighed(self, sampled: Trend, error: float) -> float:
        """Return the sampled rate, or the rate since the first snapshot if it is clearly less."""
        # A burst before the snapshots is no sign that they missed anything.
        start = self.holder.states[0].time if self.holder else sampled.start
        since = slope_between(self.series.times, self.values, start)
        return since if since < sampled.rate - error else sampled.rate

    def _weighed_trend(self, sampled: Trend | None) -> Trend | None:
        """Return a trend from the container's length and item size, if the process grows with it.

        Where the job churns, a few coarse samples stand for many small objects, and measure worse.
        """
        rate = self.holder.weighed_rate if self.holder else 0
        if self.holder and sampled and self.is_coarse:
            # The samples show that the growth is no burst, so an uneven pace will do.
            rate = rate or self.holder.mean_weighed_rate
        margin = sampling.WEIGHED_MARGIN_IN_ERRORS * self.noise
        error = margin / (sampled.end - sampled.start) if sampled else 0
        if rate < FLOOR or (sampled and self._rate_while_weighed(sampled, error) > rate + error):
            return None  # The holder is too slow, or holds more than the probe could weigh.
        size = sampled or self.series.trend
        if size is None or size.is_dying_away:
            return None
        whole = self.series.trend.rate if self.series.trend else 0
        seen = max(size.rate, min(size.rate + error, whole))
        is_seen = seen >= sampling.WEIGHED_SHARE_SEEN * rate
        return Trend(rate, size.start, size.end) if is_seen else None

    @property
    def rate(self) -> float:
        if self.trend:
            return self.trend.rate
        times = self.series.times
        return max(0, slope_between(times, self.values, (times[0] + times[-1]) / 2))

    @property
    def age(self) -> float:
        """The seconds since this memory began to grow."""
        times, lowest = self.series.times, self.values.min()
        level = lowest + ceilings.SHARE_BEFORE_GROWTH * (self.values[-1] - lowest)
        return float(times[-1] - times[self.values <= level][-1])

    def gains(self) -> Counter[int]:
        """Return the bytes that each site gained in the trend, or else in the run's later half."""
        times = self.series.times
        start = self.trend.start if self.trend else (times[0] + times[-1]) / 2
        slopes = {
            site: share * slope_between(times, self.series.sites[site], start)
            for site, share in self.shares.items()
        }
        return +Counter({site: int(s * (times[-1] - start)) for site, s in slopes.items()})


def merged(growths: list[Growth], holder: Holder | None = None) -> Growth:
    shares: dict[int, float] = {}
    for growth in growths:
        for site, share in growth.shares.items():
            shares[site] = shares.get(site, 0) + share
    whole = Growth(growths[0].series, growths[0].kind, shares, holder)
    if len(growths) == 1 and holder is None:
        whole.trend = growths[0].trend  # The holder's length may be what showed this trend.
    return whole


def _by_line(recording: Recording, whole: Growth) -> list[Growth]:
    """Split a growth into one for each line that grows by itself, and one for the rest."""
    lines: dict[object, dict[int, float]] = {}
    for site, share in whole.shares.items():
        stack = recording.sites[site].stack if site in recording.sites else []
        lines.setdefault(stack[0] if stack else None, {})[site] = share
    growths = [Growth(whole.series, whole.kind, shares) for shares in lines.values()]
    rest = [growth for growth in growths if not growth.trend]
    return [growth for growth in growths if growth.trend] + ([merged(rest)] if rest else [])


def split_growth(
    recording: Recording, series: ProcessSeries, comparison: Comparison | None
) -> list[Growth]:
    if comparison is None:
        return _by_line(recording, Growth(series, "unexamined", dict.fromkeys(series.sites, 1)))

    first, last = comparison.first, comparison.last
    garbage = Counter(last.snapshot.garbage.sites) - Counter(first.snapshot.garbage.sites)
    artifacts = Counter(last.snapshot.sampling_artifacts)
    artifacts -= Counter(first.snapshot.sampling_artifacts)
    # Releases start with the second snapshot, so the first overstates what is unowned.
    unowned = last.unowned - comparison.trees[-2].unowned | last.unowned - first.unowned
    holders = [h for h in comparison.holders if h.accumulates or (h.ceiling and h.growth)]
    for turning in (h for h in comparison.holders if h.net_share < 1 and not h.accumulates):
        artifacts += turning.growth
    holders = [h for h in holders if h.accumulates or h.net_share == 1]
    for regrown in (holder for holder in holders if holder.is_regrown):
        for site, size in regrown.last.sites.items():
            if last.unowned[site] <= containers.NEXT_COPY_IN_SIZES * size:
                del unowned[site]
    # A holder that only the last snapshot has gets no verdict yet, but its bytes are not unowned.
    fresh: Counter[int] = Counter()
    for holder in (h for h in comparison.holders if len(h.states) == 1 and not h.ceiling):
        fresh += holder.growth
    total = sum((holder.growth for holder in holders), garbage + unowned + artifacts)
    fresh = Counter(
        {s: size for s, size in fresh.items() if size > containers.MOSTLY_NEW * total[s]}
    )
    total += fresh

    def shares(gains: Counter[int], net: float = 1) -> dict[int, float]:
        return {
            site: net * gain / total[site] for site, gain in gains.items() if site in series.sites
        }

    unexamined = {site: 1.0 for site in series.sites if site not in total} | shares(fresh)
    held = [Growth(series, "held", shares(h.growth, h.net_share), h) for h in holders]
    if SCATTERED in unexamined:
        # A leak may be spread over many light sites. No holder gets more of them than it gained.
        before, after = np.interp([first.time, last.time], series.times, series.sites[SCATTERED])
        whole = max(1, after - before, series.scattered_in(total, last.time))
        for growth, holder in zip(held, holders, strict=True):
            if gain := holder.net_share * series.scattered_in(holder.growth, last.time):
                growth.shares[SCATTERED] = gain / whole
                unexamined[SCATTERED] -= gain / whole
    return [
        *held,
        Growth(series, "garbage", shares(garbage)),
        *_by_line(recording, Growth(series, "unowned", shares(unowned))),
        *_by_line(recording, Growth(series, "unexamined", unexamined)),
    ]

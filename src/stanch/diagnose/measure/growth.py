"""Defines one thing whose size is followed through a job's life, and how it is best measured."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from stanch.diagnose.fit.envelope import Series, kept, slope_between
from stanch.diagnose.fit.life import Life, fit
from stanch.diagnose.measure.holders import Holder
from stanch.diagnose.measure.timeline import ProcessSeries
from stanch.diagnose.thresholds import growth as limits
from stanch.diagnose.thresholds.growth import ERRORS, FLOOR, Demand
from stanch.recording import events

Kind = Literal[
    "held",  # A holder in Python keeps it.
    "compiled",  # A framework keeps it with the traces or operations that it counts.
    "tied",  # Autograd's own cycles keep it.
    "garbage",  # It lies in cycles that a collection frees.
    "orphans",  # These are Python objects that nothing in Python refers to.
    "unowned",  # This is native memory that no release freed.
    "unexamined",  # No snapshot has seen it grow.
    "threads",
    "descriptors",
    "processes",
    "segments",  # This is shared memory outside Ray's object store.
    "store",
    "copies",  # Forks have written to these pages, which they once shared.
    "size",  # This is what is left of the process's size.
]


class Curve(NamedTuple):
    times: Series
    values: Series


class Tally(NamedTuple):
    """A framework's counter, and how it rose in the last snapshots in which it changed."""

    counter: events.Counter
    gain: int
    is_steady: bool  # It rose from each of them to the next.
    path: str


@dataclass(eq=False)
class Growth:
    """One thing in a process, which may or may not be growing."""

    series: ProcessSeries
    kind: Kind
    shares: dict[int, float]  # This maps each site to the share of it that belongs here.
    holder: Holder | None = None
    parts: Sequence["Growth"] = ()
    tally: Tally | None = None
    total: Curve | None = None  # The kernel counts these bytes, which stand in for the samples.
    count: Curve | None = None  # If this is set, it is fitted in place of the bytes.
    demand: Demand = limits.OF_A_LEAK

    @cached_property
    def values(self) -> Series:
        """The sampled bytes at each of the process's readings."""
        total = np.zeros(len(self.series.times))
        for site, share in self.shares.items():
            total += share * self.series.sites[site]
        return total

    def value_at(self, time: float) -> float:
        return float(np.interp(time, self.series.times, self.values))

    @cached_property
    def noise(self) -> float:
        """The standard error of the last of `values`."""
        return math.hypot(*(self.series.noise(site) * s for site, s in self.shares.items()))

    @property
    def is_coarse(self) -> bool:
        """Return whether only a few heavy samples stand for this growth."""
        is_regrown = self.holder and self.holder.is_regrown  # Readings catch it with its next copy.
        return bool(is_regrown or self.noise >= limits.COARSE * self.values[-1])

    @cached_property
    def _own(self) -> Series:
        """The values, but for what its sites had far beyond its own size, which was another's."""
        if self.holder is None or self.parts:
            return self.values
        last = self.holder.last
        return np.maximum(self.values, self.value_at(last.time) - 2 * last.size)

    @cached_property
    def _by_samples(self) -> Life | None:
        holder, times = self.holder, self.series.times
        # A container's length does not wander as samples do, so they need say less.
        least = ERRORS * self.noise / (2 if holder and holder.is_container else 1)
        demands = [limits.FILLING if holder and holder.ceiling else self.demand]
        # An allocator grows in a few large steps too, so those count only if a holder may own them.
        if not self.is_coarse and (holder or (self.kind == "unexamined" and len(self.shares) == 1)):
            demands.append(limits.BY_THE_EPOCH)
        for demand in demands:
            life = fit(times, self._own, replace(demand, rise=max(demand.rise, least)), self.noise)
            if life and (demand is demands[0] or life.cycle_seconds):
                return life
        return None

    @property
    def _weighed_rate(self) -> float:
        """The rate by the holder's length, if the samples are too few to say better."""
        rate = self.holder.weighed_rate if self.holder and self.is_coarse else 0
        return rate if rate >= FLOOR else 0

    def _sampled_rate(self, life: Life) -> tuple[float, float]:
        """Return the samples' rate over this life, and the margin of error around it."""
        rate = slope_between(self.series.times, self._own, life.start, life.end)
        return rate, ERRORS * self.noise / life.seconds

    @cached_property
    def _by_size(self) -> Life | None:
        """The life of the process's size, if a count or a few samples show that it is this."""
        holder, weighed = self.holder, self._weighed_rate
        is_counted = self.tally.is_steady if self.tally else holder and holder.has_growing_graph
        size = self.series.life if self.is_coarse or is_counted else None
        if size is None or (size.is_dying_away and not weighed):
            return None
        if self.values[-1] < limits.TELLING_SHARE * self.values.max() - ERRORS * self.noise:
            return None  # It has been let go, whatever the process still holds.
        seen = holder.states[-2:][0].time if holder else self.series.times[0]
        if size.has_stopped and (size.end < seen or self._by_samples):
            return None
        rate, margin = self._sampled_rate(size)
        # A small part of the size's growth must keep an even pace, or it may be chance.
        is_even = holder and abs(holder.pace_kept - 1) < limits.TOLERANCE
        is_weighed = (0 if is_even else size.rate / 2) < weighed < 2 * size.rate
        is_most = rate >= max(margin, size.rate / 2, FLOOR) or (is_counted and rate >= FLOOR)
        return size if is_weighed or is_most or (is_counted and self.tally) else None

    @cached_property
    def life(self) -> Life | None:
        """The life of its best measure, or None if that never kept growing."""
        if curve := self.count or self.total:
            return fit(*curve, limits.OF_COUNTS if self.count else self.demand)
        sampled = self._by_samples
        return sampled if sampled and not sampled.has_stopped else self._by_size or sampled

    @cached_property
    def rate(self) -> float:
        """Its bytes a second while it grew, or else in the later half of the run."""
        life, (times, values) = self.life, self.total or (self.series.times, self.values)
        if life is None:
            return max(0, slope_between(times, values, (times[0] + times[-1]) / 2))
        if self.count:
            return max(0, life.rate_of(times, values))
        if self.total:
            return life.rate
        sampled, margin = self._sampled_rate(life)
        sampled = life.rate if life is self._by_samples else sampled
        # Samples far above the weighed rate see native memory, and far below it older items.
        if self._weighed_rate and sampled - margin / 2 < self._weighed_rate < 2 * sampled + margin:
            return self._weighed_rate
        if not self.is_coarse and life is self._by_samples:
            return sampled
        # The size is exact, so it is the better measure wherever a few samples agree with it.
        whole = life.rate_of(self.series.times, self.series.own)
        if self.kind == "orphans":  # Most orphans have no sample that leads to all they own.
            whole = min(max(whole, sampled), sampled + margin)
        agrees = abs(whole - sampled) <= margin + 1 and whole > limits.TELLING_SHARE * sampled
        return max(0, whole if agrees else sampled)

    def gained_by(self, times: Series) -> Series:
        """Return the bytes that it has kept by each of these times, at the scale of its rate."""
        life = self.life
        if life is None:
            return np.zeros(len(times))
        by_size = Curve(self.series.times, self.series.own) if life is self._by_size else None
        own = self.count or self.total or by_size or Curve(self.series.times, self.values)
        gained: Series = np.interp(times, own.times, kept(own.values))
        return gained * self.rate / life.rate

    @cached_property
    def _gains(self) -> Counter[int]:
        times, life, gains = self.series.times, self.life, Counter[int]()
        half = (times[-1] - times[0]) / 2
        for site, share in self.shares.items():
            if (values := self.series.sites[site])[-1] > values.min():
                rate = 0 if life else slope_between(times, values, times[-1] - half)
                gains[site] = int(share * (life.gain_of(times, values) if life else rate * half))
        return +gains

    def gains(self) -> Counter[int]:
        """Return the bytes that each site gained while it grew, or else in the later half."""
        return self._gains

    @cached_property
    def sites(self) -> list[events.Site]:
        """The sites that gained most, largest first."""
        known = self.series.recording.sites
        return [known[site] for site, _ in self._gains.most_common() if site in known]

    @property
    def library(self) -> str:
        return self.sites[0].library if self.sites else ""

    @property
    def places(self) -> set[events.Place]:
        """The lines that allocate most of it."""
        return {site.stack[0] for site in self.sites[: limits.OWN_SITES] if site.stack}

    @property
    def is_unheld(self) -> bool:
        return self.kind in ("orphans", "unowned")


def merged(parts: Sequence[Growth], kind: Kind, holder: Holder | None = None) -> Growth:
    shares: dict[int, float] = {}
    for part in parts:
        for site, share in part.shares.items():
            shares[site] = shares.get(site, 0) + share
    return Growth(parts[0].series, kind, shares, holder, parts)

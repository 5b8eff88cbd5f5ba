"""Defines the case that a cause is shown: the job's growth, and the earlier causes' findings.

A case cannot be changed. `settle.py` makes the next one from a cause's claims.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from stanch.diagnose.growth import Growth, split_growth
from stanch.diagnose.holders import Comparison, Holder
from stanch.diagnose.lines import Lines, distinct
from stanch.diagnose.model import HOST_POOL, Finding, Line, ProcessName
from stanch.diagnose.pools import rate_in
from stanch.diagnose.thresholds import phases, trends, unheld
from stanch.diagnose.thresholds.containers import SNAPSHOTS_COMPARED
from stanch.diagnose.timeline import ProcessSeries, Timeline
from stanch.diagnose.trend import Trend, find_trend, slope_between
from stanch.recording.events import Process
from stanch.recording.packages import is_of_framework


class Explained(NamedTuple):
    finding: Finding
    growth: Growth | None  # This gives the finding's size over time, if samples show it.
    is_shared: bool = False


@dataclass(frozen=True, eq=False)
class ProcessCase:
    """The part of a case that is about one process."""

    series: ProcessSeries
    name: ProcessName
    comparison: Comparison | None  # This is None unless the process has two snapshots.
    size_trend: Trend | None
    unclaimed: tuple[Growth, ...]
    explained: tuple[Explained, ...] = ()
    settling_rate: float = 0  # This much of its rate is known to end, and makes no finding.

    @property
    def info(self) -> Process:
        return self.series.process

    @property
    def findings(self) -> list[Finding]:
        return [entry.finding for entry in self.explained]

    def unclaimed_except(self, growths: Sequence[Growth]) -> list[Growth]:
        return [growth for growth in self.unclaimed if growth not in growths]

    def lengthening(self) -> Growth | None:
        """Return the lengthening container that is likeliest to hold growth that samples miss."""
        found = [
            (holder.last.length - holder.states[0].length, growth)
            for growth in self.unclaimed
            if (holder := growth.holder) and holder.is_container and not holder.is_orphan
        ]
        found.sort(key=lambda pair: (pair[1].values[-1] > 0, pair[0]))
        return found[-1][1] if found else None

    @property
    def _explained_rate(self) -> float:
        return rate_in(HOST_POOL, self.findings) + self.settling_rate

    @property
    def unexplained_rate(self) -> float:
        return max(0, self.size_trend.rate - self._explained_rate) if self.size_trend else 0

    def unexplained_since(self, since: float) -> float:
        """Return the unexplained rate from `since` on, which can leave out a slow start-up."""
        return slope_between(self.series.times, self.series.own, since) - self._explained_rate

    @property
    def is_fully_examined(self) -> bool:
        """Return whether the snapshots released all that grew, and can tell unowned from held."""
        if len(self.series.snapshots) < SNAPSHOTS_COMPARED or self.comparison is None:
            return False
        last = self.series.snapshots[-1]
        if last.released_all or last.to_release is None:
            return last.released_all
        # A release can hang. That matters only if it left out something that keeps growing.
        left_out = set(last.to_release) - {proof.key for proof in last.proofs}
        return not any(h.accumulates and h.node.key in left_out for h in self.comparison.holders)

    def as_its_size_shows(self, trend: Trend) -> Trend:
        """Return the trend without the imports, and no faster than the process has lately grown."""
        start = max(trend.start, min(self.series.imports_ended, phases.LONGEST_WAIT_FOR_IMPORTS))
        rate = slope_between(self.series.times, self.series.with_shared, trend.lately)
        return Trend(min(trend.rate, rate), start, trend.end)

    def is_sure_without_holder(self, trend: Trend) -> bool:
        """Return whether a trend is large enough, and a snapshot late enough, for a leak."""
        # No release proves a leak with no holder, and libraries fill small caches as they warm up.
        seconds = trend.end - trend.start
        least = unheld.CLEAR_RISE_IF_LONG if seconds >= unheld.LONG_SECONDS else unheld.CLEAR_RISE
        seen_after = trend.start + unheld.SNAPSHOT_INTO_TREND * min(seconds, unheld.LONG_SECONDS)
        return trend.rate * seconds >= least and self.series.snapshots[-1].time > seen_after

    def blocks_confirm(self, rate: float) -> bool:
        """Return whether Python's own count of small objects rose fast enough for this rate."""
        # Free space in pymalloc's pools can hide new objects from the process's size.
        snapshots = self.series.snapshots[-SNAPSHOTS_COMPARED:]
        counts = [(snapshot.time, snapshot.blocks) for snapshot in snapshots if snapshot.blocks]
        paces = [(b[1] - a[1]) / (b[0] - a[0]) for a, b in pairwise(counts)]
        is_whole = len(counts) == SNAPSHOTS_COMPARED
        return is_whole and min(paces) * unheld.LARGEST_SMALL_OBJECT >= rate

    def size_confirms(self, trend: Trend) -> bool:
        """Return whether the process itself grew as its samples say."""
        least = unheld.CONFIRMING_SHARE * trend.rate
        # After an attach, older memory is freed unseen, as when a native cache turns over.
        if self.info.earlier_seconds:
            least += rate_in(HOST_POOL, self.findings)
        return slope_between(self.series.times, self.series.with_shared, trend.start) >= least


@dataclass(frozen=True, eq=False)
class Case:
    """One part of a recording, on its way to a diagnosis."""

    timeline: Timeline
    lines: Lines
    processes: tuple[ProcessCase, ...]  # These are the live processes, oldest first.
    notes: tuple[str, ...] = ()
    floor: float = trends.FLOOR  # Growth under this rate may have been passed over.

    @property
    def findings(self) -> list[Finding]:
        return [finding for process in self.processes for finding in process.findings]

    @property
    def shared_findings(self) -> list[Finding]:
        return [e.finding for p in self.processes for e in p.explained if e.is_shared]

    @property
    def sampled_findings(self) -> list[tuple[Finding, Growth]]:
        """The findings whose size over time is known, each with its growth."""
        return [(f, growth) for p in self.processes for f, growth, _ in p.explained if growth]

    def process(self, key: int | None) -> ProcessCase:
        """Return the process with this id, or else the oldest process."""
        return next((p for p in self.processes if p.info.id == key), self.processes[0])

    def growing_holders(
        self, belongs: Callable[[Holder], object]
    ) -> Iterator[tuple[ProcessCase, Growth, Holder]]:
        """Yield the unclaimed holders that keep growing, and that `belongs` accepts."""
        for process in self.processes:
            for growth in process.unclaimed:
                if growth.holder and belongs(growth.holder) and growth.trend:
                    yield process, growth, growth.holder

    def unexplained_rate(self, since: float) -> float:
        """Return the whole job's rate of growth since that time, less what causes explain."""
        rate = slope_between(self.timeline.times, self.timeline.held, since)
        rate -= sum(process.settling_rate for process in self.processes)
        return rate - rate_in(HOST_POOL, self.findings)

    def lines_of(self, growth: Growth) -> list[Line]:
        gains = growth.gains()
        node = growth.holder.node if growth.holder else None
        keeps = node.keeps if node else []
        if node and not keeps:
            keeps = [place for place in node.library_keeps if not is_of_framework(place.file)]
        keeping = self.lines.keeping(keeps, gains)
        return distinct(keeping, self.lines.allocating(self.lines.without_callers(keeping, gains)))


def _open_process(timeline: Timeline, series: ProcessSeries) -> ProcessCase:
    info, host = series.process, timeline.recording.start.host
    comparison = (
        Comparison(series.snapshots, series.staircases) if len(series.snapshots) > 1 else None
    )
    return ProcessCase(
        series=series,
        name=ProcessName(info.pid, info.name, info.main, host, info.rank),
        comparison=comparison,
        size_trend=find_trend(series.times, series.own, trends.OF_SIZE),
        unclaimed=tuple(split_growth(timeline.recording, series, comparison)),
    )


def open_case(timeline: Timeline) -> Case:
    """Return the first case of a timeline, in which all growth is unclaimed."""
    processes = tuple(_open_process(timeline, series) for series in timeline.processes)
    return Case(timeline, Lines(timeline.recording), processes)

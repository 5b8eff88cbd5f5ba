"""Takes one timeline through the four steps: measure, fit, judge and name."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stanch.diagnose.causes.findings import finding_from
from stanch.diagnose.causes.lines import Lines
from stanch.diagnose.judge.rulings import rule_on
from stanch.diagnose.judge.table import Ruling
from stanch.diagnose.measure.growth import Growth
from stanch.diagnose.measure.holders import Comparison
from stanch.diagnose.measure.timeline import ProcessSeries, Timeline
from stanch.diagnose.measure.totals import measure
from stanch.diagnose.model import Finding
from stanch.diagnose.thresholds.growth import SNAPSHOTS_COMPARED
from stanch.recording.events import Process


class Explained(NamedTuple):
    finding: Finding
    growth: Growth | None  # This is set if the finding has samples.
    ruling: Ruling

    @property
    def is_shared(self) -> bool:
        return self.ruling.growth.kind in ("segments", "store")


@dataclass(frozen=True, eq=False)
class ProcessCase:
    series: ProcessSeries
    comparison: Comparison | None  # This is None unless the process has two snapshots.
    growths: list[Growth]
    rulings: list[Ruling]  # These include the growth that is steady, and makes no finding.
    explained: list[Explained]

    @property
    def info(self) -> Process:
        return self.series.process

    @property
    def findings(self) -> list[Finding]:
        return [entry.finding for entry in self.explained]

    @property
    def is_as_last_seen(self) -> bool:
        """Return whether nothing undecided has gained enough for another snapshot to show more."""
        growths = [ruling.growth for ruling in self.rulings if ruling.verdict == "undecided"]
        snapshots = self.series.snapshots
        if not growths or len(snapshots) < SNAPSHOTS_COMPARED or not all(g.shares for g in growths):
            return False
        gains = (np.ptp(g.gained_by(np.array([snapshots[-1].time, math.inf]))) for g in growths)
        return all(gain <= g.noise for gain, g in zip(gains, growths, strict=True))

    @property
    def has_unseen_pause(self) -> bool:
        """Return whether a holder's leak has stopped since the last snapshot. It may be full."""
        seen = max((snapshot.time for snapshot in self.series.snapshots), default=0)
        paused = (r for r in self.rulings if (r.course, r.verdict) == ("paused", "leak"))
        return any(ruling.growth.holder and ruling.life.end > seen for ruling in paused)


@dataclass(frozen=True, eq=False)
class Case:
    """One part of a recording, with a ruling on all that has grown in it."""

    timeline: Timeline
    lines: Lines
    processes: list[ProcessCase]  # These are the live processes, oldest first.

    @property
    def rulings(self) -> list[Ruling]:
        return [ruling for process in self.processes for ruling in process.rulings]

    @property
    def findings(self) -> list[Finding]:
        return [finding for process in self.processes for finding in process.findings]

    @property
    def shared_findings(self) -> list[Finding]:
        return [e.finding for p in self.processes for e in p.explained if e.is_shared]

    @property
    def sampled_findings(self) -> list[tuple[Finding, Growth]]:
        """The findings whose size over time is known from samples, each with its growth."""
        return [(f, growth) for p in self.processes for f, growth, _ in p.explained if growth]


def case_of(timeline: Timeline) -> Case:
    processes = []
    for process in measure(timeline):
        rulings, explained = rule_on(process, timeline), []
        for ruling in (ruling for ruling in rulings if ruling.verdict != "steady"):
            growth = process.lengthening() if ruling.growth.kind == "size" else ruling.growth
            growth = growth if growth and (growth.shares or growth.holder) else None
            growth = None if ruling.growth.kind == "size" and ruling.verdict != "leak" else growth
            explained.append(Explained(finding_from(ruling, process, timeline), growth, ruling))
        processes.append(
            ProcessCase(process.series, process.comparison, process.growths, rulings, explained)
        )
    return Case(timeline, Lines(timeline.recording), processes)

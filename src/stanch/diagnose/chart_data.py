"""Turns a job's recordings into series on one clock, for whatever draws or exports them."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from stanch.diagnose import rss
from stanch.diagnose.devices import leading_pool
from stanch.diagnose.diagnosis import examine
from stanch.diagnose.fit.envelope import Series, slope_between
from stanch.diagnose.machines import combine
from stanch.diagnose.measure.natives import stacks_at
from stanch.diagnose.measure.timeline import ProcessSeries
from stanch.diagnose.model import HOST_POOL, Diagnosis, Finding, Line, Machine
from stanch.diagnose.part import Part, placed
from stanch.recording.events import NativeFrame, Process, short_place
from stanch.recording.recording import Recording

_MOST_POINTS = 900
_LEAST_DOUBT = 0.15  # A rate from samples is uncertain by at least this share.


class ProcessChart(NamedTuple):
    """One row of the process tree."""

    process: Process
    depth: int
    held: Series
    bytes_per_second: float


class Grown(NamedTuple):
    """What one allocation site gained over the later half of its process's life."""

    process: str
    stack: list[Line]  # innermost first
    library: str
    gained: int
    live: int
    native: tuple[NativeFrame, ...]  # innermost first


@dataclass
class MachineChart:
    machine: Machine
    times: Series  # seconds since the job started
    held: Series
    summed_rss: Series
    parts: list[Part]
    processes: list[ProcessChart] = field(default_factory=list)  # those alive, parents first
    findings: list[Finding] = field(default_factory=list)  # Workers' findings are not merged here.

    @property
    def leak_rate(self) -> float:
        return sum(f.bytes_per_second for f in self.findings if f.verdict == "leak")

    def range_of_pace(self) -> tuple[float, float]:
        """Return the slowest and the fastest pace in the job's later half, relative to the mean."""
        edges = np.linspace((self.times[0] + self.times[-1]) / 2, self.times[-1], 6)
        slices = [self.held[(self.times >= a) & (self.times <= b)] for a, b in pairwise(edges)]
        rises = np.diff([values.min() for values in slices if len(values)])
        usual = float(np.mean(rises)) if len(rises) else 0
        low, high = (rises.min() / usual, rises.max() / usual) if usual > 0 else (0.5, 2)
        return float(np.clip(low, 0.25, 1 - _LEAST_DOUBT)), float(max(high, 1 + _LEAST_DOUBT))


class ChartData(NamedTuple):
    diagnosis: Diagnosis
    began: float  # Unix time
    machines: list[MachineChart]
    grown: list[Grown]
    pools: "dict[str, ChartData] | None" = None  # This is set if the job has used a device.

    def by_pool(self) -> "dict[str, ChartData]":
        """Return each pool's data as if it were all of the job's memory, the leading pool first."""
        return self.pools or {HOST_POOL: self}

    def pool_charts(self) -> list[tuple[str, MachineChart, Diagnosis]]:
        """Return the name, the chart and the diagnosis of each pool of each machine."""
        found = []
        for pool, own in self.by_pool().items():
            for machine in own.machines:
                words = [machine.machine.name] if self.machines[1:] or not self.pools else []
                words += [pool] if self.pools else []
                found.append((", ".join(words), machine, own.diagnosis))
        return found


def label_of(finding: Finding) -> str:
    line = finding.lines[0] if finding.lines else None
    where = f" at {short_place(line.file, line.line)}" if line else ""
    return finding.holder or f"{finding.cause.replace('_', ' ')}{where}"


def _in_tree_order(alive: list[ProcessSeries]) -> list[tuple[ProcessSeries, int]]:
    ids = {series.process.id for series in alive}
    children: dict[int | None, list[ProcessSeries]] = {}
    for series in sorted(alive, key=lambda series: -series.process.id):
        parent = series.process.parent
        children.setdefault(parent if parent in ids else None, []).append(series)
    ordered, waiting = [], [(series, 0) for series in children.get(None, [])]
    while waiting:
        series, depth = waiting.pop()
        ordered.append((series, depth))
        waiting += [(child, depth + 1) for child in children.get(series.process.id, [])]
    return ordered


def _add_part(chart_data: MachineChart, part: Part) -> None:
    timeline = part.case.timeline
    times = timeline.times + part.offset
    resident = np.array([rss.summed(reading) for reading in timeline.readings], float)
    chart_data.held += placed(chart_data.times, times, timeline.held)
    chart_data.summed_rss += placed(chart_data.times, times, resident)
    for series, depth in _in_tree_order(timeline.processes):
        held = series.of(lambda usage: usage.share)
        rate = slope_between(series.times, held, (series.times[0] + series.times[-1]) / 2)
        chart_data.processes.append(ProcessChart(series.process, depth, held, rate))
    chart_data.findings += part.case.findings


def _grown_in(part: Part) -> list[Grown]:
    lines, grown = part.case.lines, []
    for series in part.case.timeline.processes:
        middle = (series.times[0] + series.times[-1]) / 2
        gains: Counter[int] = Counter()
        for site, values in series.sites.items():
            if values[-1] - np.interp(middle, series.times, values) > series.noise(site):
                rate = slope_between(series.times, values, middle)
                gains[site] = int(rate * (series.times[-1] - middle))
        grown += [
            Grown(
                series.process.name,
                lines.at(site.stack, "allocates"),
                site.library,
                int(share * gain),
                int(share * series.sites[site.id][-1]),
                frames,
            )
            for site, gain in lines.sites(+gains)
            if gain > series.noise(site.id)
            for frames, share in stacks_at(part.recording, site.id)
        ]
    return grown


def _chart_data(parts: list[Part], diagnosis: Diagnosis, began: float) -> ChartData:
    machines = []
    for machine in diagnosis.machines:
        own = [p for p in parts if p.recording.start.host == machine.name]
        if not (own := [part for part in own if part.case.timeline.readings]):
            continue
        times = np.unique(np.concatenate([p.case.timeline.times + p.offset for p in own]))
        times = times[np.unique(np.linspace(0, len(times) - 1, _MOST_POINTS).astype(int))]
        chart_data = MachineChart(machine, times, np.zeros(len(times)), np.zeros(len(times)), own)
        for part in own:
            _add_part(chart_data, part)
        machines.append(chart_data)
    return ChartData(diagnosis, began, machines, [g for part in parts for g in _grown_in(part)])


def chart_data_of(recordings: list[Recording]) -> ChartData:
    began = min(recording.start.unix_time for recording in recordings)
    examinations = [examine(recording) for recording in recordings]
    parts: dict[str, list[Part]] = {}
    for recording, examination in zip(recordings, examinations, strict=True):
        for pool, (diagnosis, case, _) in examination.by_pool().items():
            own = recording if pool == HOST_POOL else recording.on(pool)
            parts.setdefault(pool, []).append(
                Part(own, diagnosis, case, own.start.unix_time - began)
            )
    whole = combine(recordings, [examination.diagnosis for examination in examinations])
    chart_data = _chart_data(parts[HOST_POOL], whole, began)
    if len(parts) == 1:
        return chart_data
    pools = {
        pool: _chart_data(
            own, combine([p.recording for p in own], [p.diagnosis for p in own]), began
        )
        for pool, own in parts.items()
    }
    first = leading_pool(whole)
    return chart_data._replace(pools=dict(sorted(pools.items(), key=lambda pair: pair[0] != first)))

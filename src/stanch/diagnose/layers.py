"""Divides a machine's held memory over time into layers, by holder and by process.

Unlike a `Timeline`, the layers include the peaks between readings and the seconds before a death.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from stanch.diagnose import rss
from stanch.diagnose.case import Explained
from stanch.diagnose.chart_data import label_of
from stanch.diagnose.composition import nearest_reading
from stanch.diagnose.fit.envelope import Series
from stanch.diagnose.measure.growth import Growth
from stanch.diagnose.model import Finding
from stanch.diagnose.part import Part, placed
from stanch.recording.events import PeakReading, Process, Reading, short_place

_MOST_POINTS = 1200
_VISIBLE_PEAK = 1.03  # A peak is drawn if it is this many times the readings around it.
_PEAK_SECONDS = 1  # A peak is drawn this wide on each side, since old readings are hours apart.

_CLEAR_SECONDS = 0.9 * _PEAK_SECONDS
Moment = Reading | PeakReading


@dataclass
class Layer:
    name: str
    values: Series
    findings: list[Finding] = field(default_factory=list)
    process: Process | None = None
    is_spike: bool = False
    is_estimate: bool = False


class Layers(NamedTuple):
    times: Series  # seconds since the job started
    held: Series
    summed_rss: Series
    by_holder: list[Layer]
    by_process: list[Layer]


class _Course:
    """The readings and peaks of one part of a recording, on that part's own clock."""

    def __init__(self, part: Part) -> None:
        recording, extremes = part.recording, list(filter(None, (part.at_death, part.at_peak)))
        end = max([part.case.timeline.times[-1], *(moment.time for moment in extremes)])
        self.readings = [r for r in recording.readings if r.processes and r.time <= end]
        self.read_at = np.array([reading.time for reading in self.readings])
        held = [reading.held for reading in self.readings]
        between = [
            peak
            for peak in recording.peak_readings
            if peak.time <= end
            and peak.held > _VISIBLE_PEAK * np.interp(peak.time, self.read_at, held)
        ]
        self._peak_readings = [self._with_all_processes(part, s) for s in (*between, *extremes)]
        peak_at = np.array([peak.time for peak in self._peak_readings])
        sides = np.concatenate([peak_at - _PEAK_SECONDS, peak_at + _PEAK_SECONDS])
        feet = [foot for foot in sides if self._is_in_a_gap(foot, peak_at)]
        self.times: Series = np.unique(np.concatenate([self.read_at, peak_at, feet]))
        self._peak_rows = np.searchsorted(self.times, peak_at)

    def _is_in_a_gap(self, time: float, peak_at: Series) -> bool:
        nearest = np.abs(np.concatenate([self.read_at, peak_at]) - time).min()
        return bool(self.read_at[0] < time < self.read_at[-1] and nearest > _CLEAR_SECONDS)

    @staticmethod
    def _with_all_processes(part: Part, peak: PeakReading) -> PeakReading:
        near = nearest_reading(part.recording, peak.time)
        others = near.processes if near else {}
        return PeakReading(peak.time, peak.held, {**others, **peak.processes})

    def of_readings(self, figure: Callable[[Reading], float]) -> Series:
        return np.interp(self.times, self.read_at, [figure(each) for each in self.readings])

    def of(self, figure: Callable[[Moment], float]) -> Series:
        values = self.of_readings(figure)
        values[self._peak_rows] = [figure(peak) for peak in self._peak_readings]
        return values


def _bytes_of(growth: Growth, reading: Reading) -> float:
    usage = reading.processes.get(growth.series.process.id)
    sites = usage.sites if usage else {}
    return sum(share * sites[site][0] for site, share in growth.shares.items() if site in sites)


def _finding_layer(course: _Course, entry: Explained) -> Layer:
    finding, name = entry.finding, label_of(entry.finding)
    growth = entry.ruling.growth
    if entry.is_shared:
        return Layer(name, course.of_readings(lambda reading: reading.shared.held), [finding])
    if growth.shares and not growth.total:
        return Layer(name, course.of_readings(partial(_bytes_of, growth)), [finding])
    # No samples show this finding, so its layer is estimated from its rate.
    life = entry.ruling.life
    values = finding.bytes_per_second * np.clip(course.times - life.start, 0, life.seconds)
    return Layer(name, values, [finding], is_estimate=True)


def _bytes_at(sites: list[int], moment: Moment) -> int:
    usages = moment.processes.values()
    return sum(usage.sites[site][0] for usage in usages for site in sites if site in usage.sites)


def _by_holder(part: Part, course: _Course) -> Iterator[Layer]:
    for process in part.case.processes:
        yield from (_finding_layer(course, entry) for entry in process.explained)
    by_line: dict[str, list[int]] = {}
    for site, line in part.spiking_sites.items():
        by_line.setdefault(short_place(line.file, line.line), []).append(site)
    for name, sites in by_line.items():
        yield Layer(name, course.of(partial(_bytes_at, sites)), is_spike=True)


def _share_of(key: int, moment: Moment) -> int:
    return moment.processes[key].share if key in moment.processes else 0


def _by_process(part: Part, course: _Course) -> Iterator[Layer]:
    own: dict[int, list[Finding]] = {}
    for each in part.case.processes:
        own[each.info.id] = [entry.finding for entry in each.explained if not entry.is_shared]
    shared = part.case.shared_findings
    yield Layer("shared memory", course.of_readings(lambda reading: reading.shared.held), shared)
    seen = {key for reading in course.readings for key in reading.processes}
    for key in sorted(seen & part.recording.processes.keys()):
        process = part.recording.processes[key]
        yield Layer(process.name, course.of(partial(_share_of, key)), own.get(key, []), process)


def _kept_rows(held: Series) -> list[int]:
    """Return the highest row of each stretch, so that thinning loses no peak."""
    stretches = np.array_split(np.arange(len(held)), min(len(held), _MOST_POINTS))
    return sorted({0, len(held) - 1, *(int(rows[np.argmax(held[rows])]) for rows in stretches)})


def layers_of(parts: list[Part]) -> Layers:
    courses = [(part, _Course(part)) for part in parts]
    clock = np.unique(np.concatenate([course.times + part.offset for part, course in courses]))

    def total(values_of: Callable[[_Course], Series]) -> Series:
        each = (placed(clock, c.times + part.offset, values_of(c)) for part, c in courses)
        return sum(each, np.zeros(len(clock)))

    held = total(lambda course: course.of(lambda moment: moment.held))
    rows = _kept_rows(held)

    def divided(divide: Callable[[Part, _Course], Iterator[Layer]]) -> list[Layer]:
        layers = []
        for part, course in courses:
            for layer in divide(part, course):
                layer.values = placed(clock[rows], course.times + part.offset, layer.values)
                layers.append(layer)
        return layers

    unheld = total(lambda course: course.of_readings(lambda r: rss.summed(r) - r.held))
    return Layers(
        clock[rows], held[rows], (held + unheld)[rows], divided(_by_holder), divided(_by_process)
    )

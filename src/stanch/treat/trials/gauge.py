"""Measures one run: how fast it iterates, and how much it grows per iteration.

Growth that the diagnosis finds counts first. But a patch must be shown to leave at most a tenth of
a leak, which may be far less than the diagnosis can detect. So two finer measures are read too:
held memory less the buffers, which a saw-tooth blurs, and the samples of the lines that leaked,
which miss free heap.
"""

import math
import os
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from stanch.diagnose.diagnosis import examine
from stanch.diagnose.fit.envelope import Series, envelope_since
from stanch.diagnose.model import HOST_POOL, Finding
from stanch.treat.editing.source import moved
from stanch.treat.leak_context import LeakContext, leaks_in
from stanch.treat.model import Figures
from stanch.treat.trials.run import Run

LEAST_SPEED = 0.5  # A patch must keep this share of the unpatched job's speed.
_WARM_UP = 1 / 3  # This first share of the time at work is not measured.
_SHORTEST_WINDOW = 15
_FEWEST_ITERATIONS = 4
_BUFFER_LAG_SECONDS = 0.5  # A buffer's pages are not counted at the same moment as the process's.


class Slope(NamedTuple):
    rate: float
    doubt: float


def _slope(times: Series, values: Series, start: float, noise: float) -> Slope:
    rate, scatter = envelope_since(times, values, start)
    return Slope(max(0, rate), (scatter + noise) / (times[-1] - start))


@dataclass
class Measurements:
    run: Run
    patched_texts: dict[str, bytes]
    leaks: list[LeakContext]

    def __post_init__(self) -> None:
        """Diagnose the run in the leaks' pool, and choose the time window to measure."""
        self._examination = examination = examine(self.run.recording)
        pool = self.leaks[0].case.timeline.recording.device or HOST_POOL
        self.diagnosis, self._case, _ = examination.by_pool().get(pool, examination)
        times, counts = self._case.timeline.times, self.run.progress.counts
        self._end = min(float(times[-1]), counts[-1][0]) if len(times) and counts else 0
        began = counts[0][0] if counts else 0
        self._start = began + _WARM_UP * (self._end - began)
        # A patch that sets a limit is measured once that is reached, if time enough is left.
        filled = self.run.progress.last_filling({leak.finding.holder for leak in self.leaks})
        self.is_filling = bool(filled) and self._end - filled < _SHORTEST_WINDOW
        self._start = self._start if self.is_filling else max(self._start, filled)

    @property
    def is_long_enough(self) -> bool:
        return self._end - self._start >= _SHORTEST_WINDOW

    def _count_at(self, counter: int, moment: float) -> float:
        counts = self.run.progress.counts
        return float(np.interp(moment, [t for t, _ in counts], [c[counter] for _, c in counts]))

    def pace(self, counter: int) -> float:
        """Return the iterations a second, or zero if the counted line hardly ran."""
        gained = self._count_at(counter, self._end) - self._count_at(counter, self._start)
        return gained / (self._end - self._start) if gained >= _FEWEST_ITERATIONS else 0

    def total(self, counter: int) -> float:
        return self._count_at(counter, math.inf)

    def gaps(self, counter: int) -> Series:
        """Return the times between the counter's advances, then the time since the last."""
        counts = self.run.progress.counts
        advances = [t for (_, old), (t, new) in pairwise(counts) if new[counter] > old[counter]]
        return np.diff([counts[0][0], *advances, counts[-1][0]])

    def _is_other_buffer(self, verdict: str, holder: str | None) -> bool:
        """Return whether a finding is a bounded buffer other than a holder that leaked."""
        # A holder that leaked must stop growing, not just get a ceiling.
        return verdict == "bounded" and all(holder != leak.finding.holder for leak in self.leaks)

    @property
    def found(self) -> float:
        findings = self.diagnosis.findings
        return sum(
            f.bytes_per_second for f in findings if not self._is_other_buffer(f.verdict, f.holder)
        )

    def shows(self, finding: Finding) -> bool:
        return any(
            (f.cause, f.holder) == (finding.cause, finding.holder) for f in self.diagnosis.findings
        )

    def uncovered(self) -> list[LeakContext]:
        """Return leaks that the patch revealed, as when a second variable has the same graph."""
        known = {leak.finding.holder or leak.finding.cause for leak in self.leaks}
        leaks = leaks_in(self._examination, self.leaks[0].sources, self.patched_texts)
        return [leak for leak in leaks if (leak.finding.holder or leak.finding.cause) not in known]

    def held(self) -> Slope:
        timeline, noise = self._case.timeline, 0.0
        values = timeline.held.copy()
        for finding, growth in self._case.sampled_findings:
            if self._is_other_buffer(finding.verdict, finding.holder):
                values -= np.interp(timeline.times, growth.series.times, growth.values)
                noise += growth.noise + finding.bytes_per_second * _BUFFER_LAG_SECONDS
        return _slope(timeline.times, values, self._start, noise)

    def sampled(self) -> Slope:
        blamed = set()
        for leak in self.leaks:
            for line in leak.blamed:
                source = leak.sources.find(line.file)
                if source and line.role != "causes":
                    text = self.patched_texts.get(os.path.realpath(source.path), source.content)
                    numbers, _ = moved(source.content, text, line.line)
                    blamed |= {(line.file, number) for number in numbers}
        timeline = self._case.timeline
        sites = timeline.recording.sites.values()
        chosen = {s.id for s in sites if s.stack and (s.stack[0].file, s.stack[0].line) in blamed}
        sizes = [
            [
                usage.sites[site]
                for usage in r.processes.values()
                for site in chosen & usage.sites.keys()
            ]
            for r in timeline.readings
        ]
        values = np.array([sum(size for size, _ in reading) for reading in sizes], float)
        noise = float(np.linalg.norm([error for _, error in sizes[-1]]))
        return _slope(timeline.times, values, self._start, noise)


def _figures(rate: float, pace: float, is_upper_bound: bool = False) -> Figures:
    return Figures(rate / pace, is_upper_bound, pace, rate)


@dataclass
class Baseline:
    """The figures of the unpatched job, with which trials are compared."""

    figures: Figures
    counter: int
    seconds: float  # The time counts from the first iteration.
    iterations: float
    longest_gap: float  # This is the longest time between two iterations.
    samples_see_it: bool

    @classmethod
    def of(cls, gauges: Measurements, counter: int) -> "Baseline":
        found, held = gauges.found, gauges.held()
        # If both measures are sound, the lower is used, since it asks more of a patch.
        is_fair = held.rate >= found / 2 and held.doubt < held.rate / 10
        return cls(
            _figures(min(found, held.rate) if is_fair else found, gauges.pace(counter)),
            counter,
            gauges.run.progress.seconds_at_work,
            gauges.total(counter),
            gauges.gaps(counter).max(),
            samples_see_it=gauges.sampled().rate >= found / 2,
        )

    def read(self, gauges: Measurements, share_left: float) -> Figures:
        """Return a trial's figures, precise enough to tell `share_left` of the leak from none."""
        pace, held = gauges.pace(self.counter), gauges.held()
        needed = share_left * self.figures.bytes_per_iteration * pace
        floor = gauges.diagnosis.floor_bytes_per_second
        if pace < LEAST_SPEED * self.figures.iterations_per_second and not gauges.found:
            # In so few iterations, a leak may not outgrow the process's free space.
            return _figures(max(floor, held.rate), pace, is_upper_bound=True)
        slopes = [held, gauges.sampled()] if self.samples_see_it else [held]
        sharp = [slope.rate for slope in slopes if slope.doubt < needed]
        # Held memory that is too unsteady to show a cure can still show that there is none.
        is_rising = held.rate - held.doubt > needed
        if is_rising or (gauges.diagnosis.verdict == "undecided" and not gauges.found):
            sharp.append(held.rate)
        if sharp or gauges.found:
            return _figures(max(gauges.found, 0, *sharp), pace)
        at_most = min(floor, *(sum(slope) for slope in slopes))
        return _figures(at_most, pace, is_upper_bound=True)

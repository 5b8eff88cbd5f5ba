"""Places one examined file of a recording on the clock of the whole job."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stanch.diagnose.case import Case
from stanch.diagnose.death.evidence import find_death
from stanch.diagnose.fit.envelope import Series
from stanch.diagnose.measure.timeline import Timeline
from stanch.diagnose.model import Death, Diagnosis, Peak, SizedLine
from stanch.diagnose.peaks import highest_moment, is_spike
from stanch.diagnose.thresholds.phases import SAME_MOMENT_SECONDS
from stanch.recording.events import PeakReading
from stanch.recording.recording import Recording

_TELLING_SHARE = 0.1  # A line that added under this share of held memory is not the spike.


def placed(clock: Series, times: Series, values: Series) -> Series:
    """Interpolate a series onto a machine's clock, since its parts are read at different times."""
    is_current = times[-1] > clock[-1] - SAME_MOMENT_SECONDS
    return np.interp(clock, times, values, left=0, right=values[-1] if is_current else 0)


@dataclass(eq=False)
class Part:
    recording: Recording  # This is the whole recording, while the case may be of an earlier moment.
    diagnosis: Diagnosis
    case: Case
    offset: float  # The part began this many seconds after the job.

    @cached_property
    def at_death(self) -> PeakReading | None:
        evidence = find_death(self.recording) if self.diagnosis.death else None
        return evidence.moment if evidence else None

    @cached_property
    def at_peak(self) -> PeakReading | None:
        return highest_moment(Timeline(self.recording), self.at_death)

    def _risen_lines(self) -> list[SizedLine]:
        death, peak = self.diagnosis.death, self.diagnosis.peak
        stands_out = peak and is_spike(peak.held_bytes, peak.usual_bytes)
        events: list[Death | Peak | None] = [death, peak if stands_out else None]
        return [
            line
            for event in filter(None, events)
            for line in event.lines
            if line.risen_bytes >= _TELLING_SHARE * event.held_bytes
        ]

    @cached_property
    def spiking_sites(self) -> dict[int, SizedLine]:
        """The sites that made the peak or the death, except those that a finding has."""
        lines = {(line.file, line.line): line for line in self._risen_lines()}
        taken = {site for _, growth in self.case.sampled_findings for site in growth.shares}
        return {
            site.id: line
            for site in self.recording.sites.values()
            if site.stack and site.id not in taken
            if (line := lines.get((site.stack[0].file, site.stack[0].line)))
        }

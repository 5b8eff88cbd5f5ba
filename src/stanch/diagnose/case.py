"""What a cause is given: the growth that no earlier cause has claimed, and ways to word it."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any

from stanch.diagnose.catalogue import known_about
from stanch.diagnose.growth import Growth, split_growth
from stanch.diagnose.holders import Comparison, Holder
from stanch.diagnose.lines import Lines, distinct
from stanch.diagnose.model import Finding, Line, ProcessName
from stanch.diagnose.steps import pace_of
from stanch.diagnose.timeline import ProcessSeries, Timeline
from stanch.diagnose.trend import FLOOR, Trend, TrendCriteria, find_trend, slope_between
from stanch.units import MB, format_duration, format_size

# Allocators keep and return memory in lumps, so a process's size needs a wider margin.
SIZE_CRITERIA = TrendCriteria(rise=4 * MB)
# Shares are measured less often, and not at all during a snapshot.
SHARES_CRITERIA = TrendCriteria(rise=4 * MB, slices=4)
BENEFIT_OF_THE_DOUBT_SECONDS = 900
_LARGEST_BLOCK = 512
_CLEAR_RISE, _CLEAR_SECONDS = 8 * MB, 75


class Patient:
    """One process."""

    def __init__(self, timeline: Timeline, series: ProcessSeries) -> None:
        self.series = series
        self.process = series.process
        process, host = self.process, timeline.recording.start.host
        self.name = ProcessName(process.pid, process.name, process.main, host, process.rank)
        self.comparison = Comparison(series.snapshots) if len(series.snapshots) > 1 else None
        self.unclaimed = split_growth(timeline.recording, series, self.comparison)
        self.size_trend = find_trend(series.times, series.own, SIZE_CRITERIA)
        self.findings: list[Finding] = []
        self.settling_rate = 0.0  # of growth that is dying away

    def claim(self, belongs: Callable[[Growth], object]) -> list[Growth]:
        claimed = [growth for growth in self.unclaimed if belongs(growth)]
        self.unclaimed = [growth for growth in self.unclaimed if growth not in claimed]
        return claimed

    def claim_held(self, belongs: Callable[[Holder], object]) -> list[tuple[Growth, Holder]]:
        """Claim the holders that keep growing and that the test accepts."""
        claimed = self.claim(lambda g: g.holder and belongs(g.holder) and g.trend)
        return [(growth, growth.holder) for growth in claimed if growth.holder]

    def lengthening(self) -> Growth | None:
        """The likeliest holder of growth that samples do not show."""
        found = [
            (holder.last.length - holder.states[0].length, growth)
            for growth in self.unclaimed
            if (holder := growth.holder) and holder.is_container and not holder.is_orphan
        ]
        found.sort(key=lambda pair: (pair[1].values[-1] > 0, pair[0]))
        return found[-1][1] if found else None

    @property
    def unexplained_rate(self) -> float:
        if self.size_trend is None:
            return 0
        explained = sum(finding.bytes_per_second for finding in self.findings)
        return max(0, self.size_trend.rate - explained - self.settling_rate)

    @property
    def is_fully_examined(self) -> bool:
        """Whether the snapshots have released all that grew, and so tell unowned from held."""
        if len(self.series.snapshots) < 3 or self.comparison is None:
            return False
        last = self.series.snapshots[-1]
        if last.released_all or last.to_release is None:
            return last.released_all
        # A release can hang. That matters only if it left out something that keeps growing.
        left_out = set(last.to_release) - {proof.key for proof in last.proofs}
        return not any(h.accumulates and h.node.key in left_out for h in self.comparison.holders)

    def count_by_step(self) -> None:
        """Once every cause has had its say on the rates."""
        pace = pace_of(self.series.snapshots)
        for finding in self.findings:
            if pace and finding.process_count == 1:
                finding.bytes_per_step = finding.bytes_per_second / pace.steps_per_second
                finding.step_counter = pace.counter

    def is_sure_without_holder(self, trend: Trend) -> bool:
        """No release proves such a leak, and libraries fill small caches as they warm up."""
        seconds = trend.end - trend.start
        least = _CLEAR_RISE / 2 if seconds >= _CLEAR_SECONDS else _CLEAR_RISE
        is_enough = trend.rate * seconds >= least
        return is_enough and self.series.snapshots[-1].time > trend.start + 0.4 * seconds

    def blocks_confirm(self, rate: float) -> bool:
        """Whether Python's own count of small objects rose, as free pools can hide them."""
        counts = [(s.time, s.blocks) for s in self.series.snapshots[-3:] if s.blocks]
        paces = [(b[1] - a[1]) / (b[0] - a[0]) for a, b in pairwise(counts)]
        return len(paces) == 2 and min(paces) * _LARGEST_BLOCK >= rate

    def size_confirms(self, trend: Trend) -> bool:
        """Whether the process itself grew as its samples say."""
        size = self.series.own + self.series.of(lambda usage: usage.shared_resident)
        return slope_between(self.series.times, size, trend.start) >= trend.rate / 3


class Case:
    def __init__(self, timeline: Timeline) -> None:
        self.timeline = timeline
        self.lines = Lines(timeline.recording)
        self.patients = [Patient(timeline, series) for series in timeline.processes]
        self.notes: list[str] = []
        self.traces: list[tuple[Finding, Growth]] = []  # for charts
        self.floor = FLOOR  # under which growth may have been passed over

    def findings(self) -> list[Finding]:
        return [finding for patient in self.patients for finding in patient.findings]

    def patient(self, process: int | None) -> Patient:
        """The one with that id, or else the eldest."""
        return next((p for p in self.patients if p.process.id == process), self.patients[0])

    def claim_held(
        self, belongs: Callable[[Holder], object]
    ) -> Iterator[tuple[Patient, Growth, Holder]]:
        for patient in self.patients:
            for growth, holder in patient.claim_held(belongs):
                yield patient, growth, holder

    def unexplained_rate(self, since: float) -> float:
        """Of the whole job."""
        rate = slope_between(self.timeline.times, self.timeline.held, since)
        rate -= sum(patient.settling_rate for patient in self.patients)
        return rate - sum(finding.bytes_per_second for finding in self.findings())

    def lines_of(self, growth: Growth) -> list[Line]:
        gains = growth.gains()
        keeps = growth.holder.node.keeps if growth.holder else []
        return distinct(self.lines.keeping(keeps, gains), self.lines.allocating(gains))

    def report(
        self, patient: Patient, growth: Growth | None, orphan: str = "", **fields: Any
    ) -> Finding:
        """Add a finding. Fields that are not given are read from the growth.

        `orphan` is the type of objects that nothing holds, as a clue for the catalogue.
        """
        usual: dict[str, Any] = {"verdict": "leak", "holder": None, "lines": []}
        evidence = []
        if growth is not None:
            usual.update(bytes_per_second=growth.rate, held_bytes=max(0, int(growth.values[-1])))
            usual.update(lines=self.lines_of(growth))
            if growth.trend:
                span = format_duration(growth.trend.end - growth.trend.start)
                evidence.append(f"It grew throughout the last {span}.")
            if growth.holder:
                usual.update(_holder_fields(growth.holder))
                evidence += _holder_evidence(growth.holder)
        fields = {
            **usual,
            **fields,
            "evidence": [*fields.get("evidence", []), *evidence],
        }
        name = patient.name
        ranks = [] if name.rank is None else [name.rank]
        finding = Finding(process=name, hosts=[name.host], ranks=ranks, **fields)
        patient.findings.append(finding)
        if growth:
            self.traces.append((finding, growth))
        if snapshots := patient.series.snapshots:
            holder = growth.holder.heaviest_path if growth and growth.holder else ""
            libraries = self._libraries(growth) if growth else []
            finding.known = known_about(finding, snapshots[-1].versions, holder, libraries, orphan)
        return finding

    def _libraries(self, growth: Growth) -> list[str]:
        sites = self.lines.sites(growth.gains())
        least = sum(gain for _, gain in sites) / 20
        return [site.library for site, gain in sites if gain >= least]


def _holder_fields(holder: Holder) -> dict[str, Any]:
    node, freed = holder.node, holder.freed
    fields = {"holder": holder.path, "holder_detail": node.type}
    if holder.is_container:
        noun = f"chain of {node.type}," if node.chain else f"{node.type} of"
        fields["holder_detail"] = f"{noun} {holder.last.length:,.0f}"
    if freed and freed >= 0.3 * holder.last.size:
        whole = format_size(max(freed, holder.last.size))
        fields["proof"] = (
            f"Releasing it in a snapshot of the job freed {format_size(freed)} of its {whole}."
        )
    return fields


def _holder_evidence(holder: Holder) -> list[str]:
    if not holder.is_container:
        return []
    before, after = holder.states[0].length, holder.last.length
    span = format_duration(holder.seconds)
    evidence = [f"Its length went from {before:,.0f} to {after:,.0f} in {span}."]
    if holder.heaviest_path.removesuffix("[*]") != holder.path and not holder.node.chain:
        evidence.append(f"Most of its bytes are in {holder.heaviest_path}.")
    return evidence

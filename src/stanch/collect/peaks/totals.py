"""Adds up the job's memory at the high points that its processes saw between two readings."""

from collections import deque
from typing import NamedTuple

from stanch.collect.peaks.members import Member, Members
from stanch.collect.sampler.black_box import Entry, Kind, Profile
from stanch.collect.sampler.layout import CONSTANTS
from stanch.recording.events import PeakReading, Reading
from stanch.units import MB

_TOGETHER_SECONDS = 0.1
_USUAL_SECONDS = 60
_PEAK_LASTS_SECONDS = CONSTANTS["PEAK_LASTS_MS"] / 1000
# A peak that rises less than this above the usual level is not worth recording.
_LEAST_RISE, _LEAST_RISE_SHARE = 8 * MB, 0.05


class HighPoint(NamedTuple):
    time: float
    member: Member
    entry: Entry
    profile: Profile

    @property
    def share(self) -> int:
        return self.member.share_at(self.entry, self.profile)

    @property
    def reaped(self) -> float:
        return self.time - (self.entry.time_ms - self.entry.reaped_ms) / 1000


class PeakTotals:
    def __init__(self, members: Members) -> None:
        self._members = members
        self._last: Reading | None = None
        self._recent: deque[tuple[float, int]] = deque()  # times and held memory
        self._peaks: list[HighPoint] = []  # Each of these may have recurred without an entry.

    def _lowest_before_end(self, key: int, anonymous: int, time: float) -> int:
        """Return the least that a process which has ended may have held at this time.

        Its trough went with it, so what it freed at a recent peak stands in for that.
        """
        freed = (
            min(peak.entry.asked, anonymous - peak.entry.anonymous + peak.entry.asked)
            for peak in self._peaks
            if peak.member.process.id == key and 0 < time - peak.time < _PEAK_LASTS_SECONDS
        )
        return anonymous - max(freed, default=0)

    def _held_at(self, time: float, together: dict[int, HighPoint], reading: Reading) -> int:
        """Return the job's total memory at these simultaneous high points.

        Other processes count with their lowest, as both readings may have caught their own peaks.
        All shares are from the last reading, since a fork that starts or ends shifts them.
        """
        last = self._last or reading
        lowest = {member.process.id: member.lowest for member in self._members.by_pid.values()}
        for key in last.processes.keys() - reading.processes.keys():
            lowest[key] = self._lowest_before_end(key, last.processes[key].anonymous, time)
        falls = {
            key: max(0, min(usage.share, usage.anonymous - lowest[key]))
            for key, usage in last.processes.items()
            if key not in together
        }
        others = sum(usage.share for key, usage in last.processes.items() if key not in together)
        shared = min(last.shared.held, reading.shared.held)
        # What an ended worker freed and what has replaced it are the same memory.
        ended = sum(fall for key, fall in falls.items() if key not in reading.processes)
        fallen = sum(falls.values()) + max(0, self._replaced(together, last, reading) - ended)
        return shared + others - fallen + sum(point.share for point in together.values())

    def _replaced(self, together: dict[int, HighPoint], last: Reading, reading: Reading) -> int:
        """Return the memory of ended workers that a new worker, or their reaper, has replaced."""
        gone = last.processes.keys() - reading.processes.keys() - together.keys()
        private = sum(m.private for m in self._members.by_pid.values() if m.process.id in gone)
        # The survivors take over at most the pages that they map and are not yet charged for.
        unshared = sum(
            usage.share if key in gone else usage.share - usage.anonymous
            for key, usage in last.processes.items()
        )
        rises = (
            max(0, point.share - point.member.usage.share)
            for key, point in together.items()
            if key not in last.processes or point.reaped > last.time
        )
        return min(max(private, unshared), sum(rises))

    def highest_of(self, points: list[HighPoint], reading: Reading) -> PeakReading | None:
        """Return the highest peak among the new points, if notable. Call this at each reading."""
        best: tuple[int, float, dict[int, HighPoint]] | None = None
        self._peaks += [point for point in points if point.entry.kind == Kind.PEAK]
        by_height = sorted(points, key=lambda point: point.share)
        for time in {round(point.time, 2) for point in points}:
            near = [point for point in by_height if abs(point.time - time) <= _TOGETHER_SECONDS]
            # A worker's last high point was over by the time that it was reaped.
            reaped = max(point.reaped for point in near)
            together = {
                point.member.process.id: point
                for point in near
                if point.time >= reaped or point.member.process.id in reading.processes
            }
            held = self._held_at(time, together, reading)
            if best is None or held > best[0]:
                best = held, time, together
        self._last = reading
        self._peaks = [p for p in self._peaks if p.time > reading.time - _PEAK_LASTS_SECONDS]
        if reading.processes:
            self._recent.append((reading.time, reading.held))
        while self._recent and self._recent[0][0] < reading.time - _USUAL_SECONDS:
            self._recent.popleft()
        usual = min((held for _, held in self._recent), default=0)
        if best is None or best[0] - usual < max(_LEAST_RISE, _LEAST_RISE_SHARE * usual):
            return None
        usages = {
            self._members.id_of(point.member): point.member.usage_at(point.entry, point.profile)
            for point in best[2].values()
        }
        return PeakReading(best[1], best[0], usages)

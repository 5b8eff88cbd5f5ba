"""Records what happens between two readings: peaks, refused memory, and processes that fail."""

import math
from collections.abc import Callable

from msgspec.structs import replace

from stanch.collect.peaks.devices import Devices
from stanch.collect.peaks.endings import Endings
from stanch.collect.peaks.members import Member, Members
from stanch.collect.peaks.totals import HighPoint, PeakTotals
from stanch.collect.sampler.black_box import BlackBox, Entry, Kind, Profile
from stanch.collect.system.cards import Cards
from stanch.collect.system.limits import Limits
from stanch.collect.system.target import Exit, WatchTarget
from stanch.collect.watched import WatchedProcess
from stanch.recording.events import Event, Limit, Outcome, PeakReading, Reading, Request
from stanch.units import MB

_OUTCOMES: dict[int, Outcome] = {
    Kind.CLIMB: "granted",
    Kind.FAILURE: "refused",
    Kind.TIGHT: "tight",
}
_DANGEROUS_SHARE_OF_ROOM = 0.5
_ROOM_FOR_A_CALL = 0.8  # of the room that was left at the last early reading
_CALL_FORGOTTEN_BY = 1.1  # Each reading relaxes that threshold by this factor.
_LEAST_EARLY_PEAK = 16 * MB
_CASCADE_SECONDS = 2  # One failure causes others, as Python builds its traceback.


class PeakRecorder:
    def __init__(
        self,
        target: WatchTarget,
        limits: Limits,
        box: BlackBox,
        cards: Cards,
        record: Callable[[Event], None],
    ) -> None:
        self._target = target
        self._box = box
        self._record = record
        self._members = Members(record)
        self._totals = PeakTotals(self._members)
        self._endings = Endings(target, limits, self._members)
        self._devices = Devices(cards, self._members, record)
        self._room: int | None = None
        self._rises: dict[int, int] = {}  # since the last reading, by process
        self._room_at_call = math.inf
        self._points: list[HighPoint] = []
        self._climbs: dict[int, HighPoint] = {}  # each process's last, until recorded
        self._refusals: dict[int, Request] = {}

    def id_for(self, pid: int) -> int:
        return self._members.id_for(pid)

    def needs_early_reading(self) -> bool:
        """Return whether to read early, so that no climb to the limit fits between two readings.
        The room left must be less each time, or a saw-tooth would cause a reading at every
        tooth."""
        if not (self._room and self._rises):
            return False
        left = self._room - sum(self._rises.values())
        if is_due := left < _ROOM_FOR_A_CALL * self._room_at_call:
            self._room_at_call = max(MB, left)
        return is_due

    def _request(self, point: HighPoint) -> Request:
        time, member, entry, profile = point
        usage = member.usage_at(entry, profile) if entry.kind != Kind.TIGHT else member.usage
        usage = replace(usage, address_space=entry.address_space, data=entry.data)
        shared = Limit(entry.shared_size, entry.shared_room, "/dev/shm")
        return Request(
            time=time,
            process=self._members.id_of(member),
            outcome=_OUTCOMES[entry.kind],
            size=entry.asked,
            site=profile.requester(member.author),
            usage=usage,
            address_limit=entry.address_limit or None,
            data_limit=entry.data_limit or None,
            shared_space=shared if shared.size else None,
        )

    def _note_climb(self, point: HighPoint) -> None:
        """Note a climb. Record it at once near the limit, as stanch may be killed with the job."""
        rise = point.share + point.entry.asked - point.member.usage.share
        self._rises[point.member.process.id] = max(0, point.share - point.member.usage.share)
        self._points.append(point)
        self._climbs[point.member.process.id] = point
        if self._room is not None and rise > _DANGEROUS_SHARE_OF_ROOM * self._room:
            self._record(self._request(self._climbs.pop(point.member.process.id)))

    def _note_refusal(self, point: HighPoint) -> None:
        request = self._request(point)
        first = self._refusals.get(request.process)
        if (
            first
            and request.time < first.time + _CASCADE_SECONDS
            and not point.profile.has_own_line
        ):
            return
        self._refusals[request.process] = request
        self._record(request)

    def _take(self, member: Member, time: float, entry: Entry, profile: Profile) -> None:
        point = HighPoint(time, member, entry, profile)
        match entry.kind:
            case _ if entry.is_of_device:
                self._devices.hear(point)
            case Kind.PEAK:
                self._points.append(point)
            case Kind.CLIMB:
                self._note_climb(point)
            case Kind.FAILURE:
                self._note_refusal(point)
            case Kind.TIGHT:
                self._record(self._request(point))
            case Kind.WENT_ON if refusal := self._refusals.pop(member.process.id, None):
                self._record(replace(refusal, is_survived=True))
            case Kind.ENDED:
                self._endings.hear(entry.pid, time, Exit(entry.exit_code, entry.resident))

    def listen(self) -> None:
        """Process the new entries of the black box. This may be called at any time."""
        for entry, profile in self._box.new_entries():
            time = entry.time_ms / 1000 - self._target.started
            is_routine = entry.kind == Kind.ENDED and entry.exit_code > 0
            if is_routine and entry.pid not in self._members.by_pid:
                continue  # A command failed, but was never seen to hold any memory.
            if member := self._members.author_of(entry, time):
                self._take(member, time, entry, profile)

    def _take_points(self, reading: Reading) -> list[HighPoint]:
        """Remove and return the high points that belong to this reading.

        A point after the reading waits for the next, since this one may count workers that had
        ended by then. A point before its own process was sized cannot wait, since this reading may
        charge what it then freed to a fork. Nor can a new process's point: it has no size yet, and
        counts from the fork.
        """
        due: list[HighPoint] = []
        points, self._points = self._points, []
        for point in points:
            is_later = point.time > max(reading.time, point.member.sized_at)
            (self._points if is_later and point.member.is_read else due).append(point)
        return due

    def _note_early_peak(self, reading: Reading, processes: dict[int, WatchedProcess]) -> None:
        """Record a peak from before the black box was in use, by the kernel's high-water mark."""
        for watched in processes.values():
            key = watched.process.id
            if (usage := reading.processes.get(key)) and not watched.process.forked:
                rise = watched.highest_resident - usage.resident
                if rise >= _LEAST_EARLY_PEAK:
                    then = {key: replace(usage, share=usage.share + rise)}
                    self._record(PeakReading(reading.time, reading.held + rise, then))

    def follow(self, reading: Reading, processes: dict[int, WatchedProcess]) -> None:
        """Record the events since the last reading. Call this with each one and its processes."""
        self._members.admit(processes, reading.time)
        self.listen()
        self._devices.follow(reading.time, processes)
        if self._room is None and self._target.approach == "started":
            self._note_early_peak(reading, processes)
        if peak := self._totals.highest_of(self._take_points(reading), reading):
            self._record(peak)
        for member, ending in self._endings.since_last(reading):
            self._members.id_of(member)
            if climb := self._climbs.pop(ending.process, None):
                self._record(self._request(climb))
            self._record(ending)
        for watched in processes.values():
            if watched.process.id in self._refusals:
                watched.request_check()  # A sample of its next object shows whether it survived.
        self._members.follow(reading, processes)
        self._room, self._rises = reading.limit.room, {}
        self._room_at_call = min(max(MB, self._room), _CALL_FORGOTTEN_BY * self._room_at_call)
        known = {member.process.id for member in self._members.by_pid.values()}
        self._climbs = {key: point for key, point in self._climbs.items() if key in known}
        self._refusals = {key: r for key, r in self._refusals.items() if key in known}

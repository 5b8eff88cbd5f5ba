"""Records each accelerator that the job uses: its readings, its peaks and its refusals."""

from collections.abc import Callable
from dataclasses import dataclass, field

from msgspec.structs import replace

from stanch.collect.peaks.members import Members, corrected
from stanch.collect.peaks.totals import HighPoint
from stanch.collect.sampler.black_box import Kind
from stanch.collect.sampler.sampled import DeviceUse
from stanch.collect.system.cards import Cards, CardUse
from stanch.collect.watched import WatchedProcess
from stanch.recording.events import (
    ALLOWED_SHARE,
    Event,
    Limit,
    OnDevice,
    PeakReading,
    Reading,
    Request,
    SharedMemory,
    Usage,
)
from stanch.units import MB

_ROUNDING = (1 * MB) ** 2  # This is a variance. Even whole blocks may not add up to the total.


@dataclass
class _Pool:
    name: str
    size: int = 0  # The card's size is 0 if it is not known.
    of_others: int = 0
    outside: dict[int, int] = field(default_factory=dict)  # bytes outside the allocator, by pid
    usages: dict[int, Usage] = field(default_factory=dict)  # at the last reading
    points: list[HighPoint] = field(default_factory=list)  # since the last reading
    refusals: dict[int, Request] = field(default_factory=dict)  # by process

    def take_in(self, card: CardUse, uses: dict[int, DeviceUse], job: set[int]) -> None:
        """Apply NVML's figures. If NVML lacks the job's pids, the job's CUDA contexts count as
        other programs."""
        taken = {pid: max(use.usage.reserved, use.usage.share) for pid, use in uses.items()}
        own = taken | {pid: size for pid, size in card.by_pid.items() if pid in job and size}
        self.size, self.of_others = card.size, max(0, card.used - sum(own.values()))
        # Without a figure for reserved memory, a cache cannot be told from a CUDA context.
        known = [pid for pid, use in uses.items() if use.usage.reserved]
        self.outside = {pid: max(0, own[pid] - taken[pid]) for pid in known}
        self.outside |= {pid: own[pid] for pid in own.keys() - uses.keys()}

    def limit(self, uses: list[DeviceUse]) -> Limit:
        held = sum(use.usage.share for use in uses)
        room = self.size - self.of_others - sum(self.outside.values()) - held
        allowed = [use.allowed or int(use.share_allowed * self.size) for use in uses]
        if all(allowed) and (not self.size or sum(allowed) - held < room):
            return Limit(sum(allowed), max(0, sum(allowed) - held), self.name + ALLOWED_SHARE)
        return Limit(self.size, max(0, room), self.name)


def _usage_at(point: HighPoint) -> Usage:
    held, profile = point.entry.allocated, point.profile
    sites = [*profile.sites(point.member.author), *profile.lighter()]
    sizes = corrected(sites, held - sum(site.weight for site in sites), _ROUNDING)
    return Usage(held, held, sites=sizes, reserved=point.entry.reserved)


class Devices:
    def __init__(self, cards: Cards, members: Members, record: Callable[[Event], None]) -> None:
        self._cards = cards
        self._members = members
        self._record = record
        self._pools: dict[str, _Pool] = {}

    def _pool(self, name: str) -> _Pool:
        return self._pools.setdefault(name, _Pool(name))

    def _pool_of(self, point: HighPoint) -> _Pool:
        """Return the point's pool. An exception names no device, so it gets the fullest one."""
        key, named = (
            point.member.process.id,
            self._cards.pool_of(point.profile.device, point.entry.pid),
        )
        held = {
            name: pool.usages[key].share for name, pool in self._pools.items() if key in pool.usages
        }
        is_unnamed = point.entry.kind == Kind.DEVICE_ERROR and held
        return self._pool(max(held, key=held.__getitem__) if is_unnamed else named)

    def hear(self, point: HighPoint) -> None:
        pool, process = self._pool_of(point), self._members.id_of(point.member)
        match point.entry.kind:
            case Kind.DEVICE_PEAK:
                pool.points.append(point)
            case Kind.DEVICE_FAILURE:
                self._note_refusal(pool, point, _usage_at(point))
            case Kind.DEVICE_ERROR:
                self._note_refusal(pool, point, pool.usages.get(process, Usage(0, 0)))
            case Kind.DEVICE_WENT_ON if refusal := pool.refusals.pop(process, None):
                self._record(OnDevice(pool.name, replace(refusal, is_survived=True)))

    def _note_refusal(self, pool: _Pool, point: HighPoint, usage: Usage) -> None:
        entry, process = point.entry, point.member.process.id
        if not pool.usages:  # The job failed before the device's first reading.
            use = DeviceUse(replace(usage, sites={}), entry.millionths_allowed / 1e6)
            self._record_reading(pool, point.time, {entry.pid: use}, is_urgent=True)
        pool.refusals[process] = request = Request(
            time=point.time,
            process=process,
            outcome="refused",
            size=entry.asked,
            site=point.profile.requester(point.member.author),
            usage=usage,
            since_backward=entry.since_backward,
            without_backward=entry.without_backward,
            of_refused_pass=entry.of_refused_pass,
        )
        self._record(OnDevice(pool.name, request))

    def _record_reading(
        self, pool: _Pool, now: float, uses: dict[int, DeviceUse], is_urgent: bool = False
    ) -> None:
        members = self._members.by_pid
        uses = {pid: use for pid, use in uses.items() if pid in members}
        if card := self._cards.read(pool.name, is_urgent):
            pool.take_in(card, uses, set(members))
        usages = {}
        for pid, (usage, *_) in uses.items():
            taken = max(usage.reserved, usage.share) + pool.outside.get(pid, 0)
            usages[members[pid].process.id] = replace(usage, resident=taken)
        limit = pool.limit(list(uses.values()))
        reading = Reading(now, usages, SharedMemory(), limit, of_others=pool.of_others)
        self._record(OnDevice(pool.name, reading))
        pool.usages = usages

    def _record_peak(self, pool: _Pool) -> None:
        points, pool.points = pool.points, []
        if top := max(points, key=lambda point: point.entry.allocated, default=None):
            process = top.member.process.id
            others = sum(usage.share for key, usage in pool.usages.items() if key != process)
            peak = PeakReading(top.time, others + top.entry.allocated, {process: _usage_at(top)})
            self._record(OnDevice(pool.name, peak))

    def follow(self, now: float, processes: dict[int, WatchedProcess]) -> None:
        """Record each device's reading and peak. Call this at each reading."""
        by_pool: dict[str, dict[int, DeviceUse]] = {}
        for pid, watched in processes.items():
            for device, use in watched.devices.items():
                by_pool.setdefault(watched.pool_of(device), {})[pid] = use
        for name, uses in by_pool.items():
            self._record_reading(self._pool(name), now, uses)
        for pool in self._pools.values():
            self._record_peak(pool)

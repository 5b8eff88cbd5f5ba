"""Schedules snapshots: one at a time, ever rarer, and never when memory is short."""

import re
from dataclasses import dataclass

from stanch.collect.host import Host
from stanch.collect.limits import Limits
from stanch.collect.reply import Found
from stanch.collect.snapshot import PendingSnapshot, RehearsalPlan, SnapshotError
from stanch.collect.target import WatchTarget
from stanch.collect.watchdog import Watchdog
from stanch.collect.watched import WatchedProcess
from stanch.diagnose import catalogue
from stanch.recording.events import Measurement, Note, OnDevice, Pauses, Rehearsal, Snapshot, Usage
from stanch.recording.writer import Writer
from stanch.units import GB, MB

_SHORTEST_GAP = 8.5
_QUICK_SNAPSHOTS = 3  # what a diagnosis needs
_LATER_GAP = 20
_LONGEST_GAP = 900
_GAP_IN_PAUSES = 200
_ADVANCE_SECONDS = 400  # the quick ones may spend what this much time will earn
_SLOWEST_PAUSE_A_GB = 0.05  # any more was spent waiting for a core
_GAP_IN_WALKS = 30
_URGENT_SNAPSHOTS = 6  # that an undecided finding may hurry
_URGENT_GAP_IN_WALKS = 4  # by their CPU time, since a busy machine stretches the rest
_RETRY_SECONDS = 2
_ROOM_KEPT_FREE = 50 * MB


@dataclass
class _Schedule:
    """When one process may have its next snapshot, and what its earlier ones cost it."""

    taken: int = 0
    hurried: int = 0
    failures: int = 0
    earliest: float = 0  # even when the diagnosis is waiting
    due: float = 0
    pause: float = 0  # the last
    paused: float = 0


def _copies_pinned_pages(host: Host) -> bool:
    """Before Linux 5.12, a fork could part a process from pages that a device writes to."""
    numbers = re.findall(rb"\d+", host.read_each(("/proc/sys/kernel/osrelease",))[0])
    return [int(number) for number in numbers[:2]] >= [5, 12]


class Snapshots:
    def __init__(
        self, target: WatchTarget, limits: Limits, watchdog: Watchdog, writer: Writer
    ) -> None:
        self.pending: PendingSnapshot | None = None
        self._target = target
        self._limits = limits
        self._watchdog = watchdog
        self._writer = writer
        self._schedules: dict[int, _Schedule] = {}
        self._inventory_schedules: dict[int, _Schedule] = {}
        self._is_inventory = False  # whether the latest ask was for no more
        self._last_copy = 0
        self._turn: int | None = None

    def copies(self) -> set[int]:
        return {self._last_copy, (self.pending and self.pending.find_copy()) or 0}

    def is_due(self, process: int, now: float, needed: bool) -> bool:
        schedule = self._schedules.get(process, _Schedule())
        affordable = _GAP_IN_PAUSES * (schedule.paused + schedule.pause)
        affordable -= _ADVANCE_SECONDS if schedule.taken < _QUICK_SNAPSHOTS else 0
        due = max(affordable, schedule.earliest if needed else schedule.due)
        return self.pending is None and now >= due

    def is_rehearsal_due(self, process: int, now: float) -> bool:
        """It waits only after a failure."""
        schedule = self._inventory_schedules.get(process, _Schedule())
        return self.pending is None and (not schedule.failures or now >= schedule.due)

    def is_inventory_due(self, process: int, now: float) -> bool:
        schedule = self._inventory_schedules.get(process, _Schedule())
        return self.pending is None and now >= max(schedule.due, _GAP_IN_PAUSES * schedule.paused)

    def _schedule_of(self, process: int) -> _Schedule:
        schedules = self._inventory_schedules if self._is_inventory else self._schedules
        return schedules.setdefault(process, _Schedule())

    def taken(self, process: int) -> int:
        return self._schedules.get(process, _Schedule()).taken

    def ask(
        self,
        watched: WatchedProcess,
        usage: Usage,
        now: float,
        only_inventory: bool = False,
        plan: RehearsalPlan | None = None,
    ) -> None:
        """Inventories and rehearsals have a schedule apart, so that they hold up no diagnosis."""
        self._is_inventory = only_inventory or plan is not None
        if not self._limits.has_room_for_copy(
            usage.anonymous + watched.pinned_bytes, watched.reserved
        ):
            self._fail(watched, now, "there was too little free memory for it")
        elif not self._watchdog.allows_copy_of(usage):
            self._fail(watched, now, self._watchdog.objection)
        elif watched.pinned_bytes and not _copies_pinned_pages(self._target.host):
            self._fail(
                watched,
                now,
                "it has pinned pages, which this kernel may not copy safely",
            )
        elif watched.has_own_filter:
            self._fail(watched, now, "it has a seccomp filter of its own, which might kill it")
        elif watched.sampled and self._has_turn():
            previous = [] if only_inventory else self._last_of(watched.process.id)
            packages = sorted({"numpy", *(entry.package for entry in catalogue.entries())})
            try:
                self.pending = PendingSnapshot(
                    self._target, watched, previous, now, usage.anonymous, packages, plan
                )
            except SnapshotError as error:
                self._fail(watched, now, str(error))
                self._drop_pending()

    def _last_of(self, process: int) -> list[Snapshot]:
        recording = self._writer.recording
        pools = (recording, *recording.devices.values())
        last = [each for pool in pools for each in pool.snapshots.get(process, [])[-1:]]
        return [snapshot for snapshot in last if snapshot.time == last[0].time]

    def _has_turn(self) -> bool:
        """Past half full, the copies of several runs might not fit together."""
        limit = self._limits.real()
        if limit.room < limit.size / 2:
            try:
                self._turn = self._target.host.take_turn()
            except OSError as error:
                return not isinstance(error, BlockingIOError)
        return True

    def poll(self, now: float) -> None:
        if self.pending is None:
            return
        watched = self.pending.watched
        try:
            if self._limits.real().room < _ROOM_KEPT_FREE:
                raise SnapshotError("memory ran short while it was being taken")
            if not self._watchdog.tolerates(self.pending.find_copy()):
                raise SnapshotError(self._watchdog.objection)
            if (result := self.pending.poll(now)) is None:
                return
            if isinstance(result, Rehearsal):
                self._writer.add(result)
            else:
                self._keep(watched, result, now, self.pending.cpu_seconds)
        except SnapshotError as error:
            self._fail(watched, now, str(error))
        self._drop_pending()

    def _keep(self, watched: WatchedProcess, result: list[Found], now: float, work: float) -> None:
        for device, snapshot, inventory in result:
            events: list[Measurement] = [inventory] if self._is_inventory else [snapshot, inventory]
            for event in events:
                self._writer.add(OnDevice(watched.pool_of(device), event) if device else event)
        self._plan_next(watched.process.id, snapshot.time, snapshot.pause, now, work)

    def _plan_next(
        self, process: int, cloned: float, pause: float, now: float, work: float
    ) -> None:
        schedule = self._schedule_of(process)
        # However slow the walk, the job's age at most doubles, so that a holder stays fresh.
        walk = now - cloned
        cost = max(_GAP_IN_PAUSES * pause, min(_GAP_IN_WALKS * walk, cloned))
        urgent = max(_GAP_IN_PAUSES * pause, _URGENT_GAP_IN_WALKS * min(walk, work or walk))
        schedule.hurried += cloned < schedule.due
        schedule.taken += 1
        schedule.due = schedule.earliest = cloned + _SHORTEST_GAP
        if (later := schedule.taken - _QUICK_SNAPSHOTS) >= 0:
            gap = min(_LONGEST_GAP, _LATER_GAP * 2 ** min(10, later))
            # The first few may have come too soon to see the job at work.
            schedule.due = cloned + (max(gap, cost) if later else gap)
            if later > 0:
                is_urgent = schedule.hurried < _URGENT_SNAPSHOTS
                schedule.earliest += urgent if is_urgent else max(cost, gap / 4)
        schedule.failures = 0

    def _fail(self, watched: WatchedProcess, now: float, reason: str) -> None:
        schedule = self._schedule_of(watched.process.id)
        wait = _RETRY_SECONDS * 2 ** min(10, schedule.failures)
        schedule.due = schedule.earliest = now + min(_LONGEST_GAP, wait)
        schedule.failures += 1
        is_awaited = not self._is_inventory or watched.process.earlier_seconds
        if schedule.failures == 3 and watched.sampled and is_awaited:
            text = f"No snapshot of {watched.process.name}: {reason or 'it was always busy'}."
            self._writer.add(Note(now, text))

    def _count_pause(self, pending: PendingSnapshot) -> None:
        if pause := pending.pause():
            schedule = self._schedule_of(pending.watched.process.id)
            schedule.pause = min(pause, _SLOWEST_PAUSE_A_GB * pending.size / GB)
            schedule.paused += schedule.pause
            past = self._writer.recording.pauses
            self._writer.add(Pauses(past.count + 1, past.seconds + pause, max(past.longest, pause)))

    def _drop_pending(self) -> None:
        if self.pending:
            self._count_pause(self.pending)
            self.pending.close()
            self._last_copy = self.pending.copy_pid or 0
            self.pending = None
        if self._turn is not None:
            turn, self._turn = self._turn, None
            self._target.host.close(turn)

    def close(self) -> None:
        self._drop_pending()

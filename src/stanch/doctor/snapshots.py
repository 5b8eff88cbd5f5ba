"""Takes snapshots: one at a time, when they are due, and never when memory is short."""

import re
from collections.abc import Collection

from stanch.collect.host import Host
from stanch.collect.limits import Limits
from stanch.collect.reply import Found
from stanch.collect.snapshot import PendingSnapshot, RehearsalPlan, SnapshotError
from stanch.collect.target import WatchTarget
from stanch.collect.watchdog import Watchdog
from stanch.collect.watched import WatchedProcess
from stanch.diagnose import catalogue
from stanch.doctor.schedule import Schedule
from stanch.recording.events import Measurement, Note, OnDevice, Pauses, Rehearsal, Snapshot, Usage
from stanch.recording.writer import Writer
from stanch.units import MB

_ROOM_KEPT_FREE = 50 * MB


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
        self._schedules: dict[int, Schedule] = {}
        self._inventory_schedules: dict[int, Schedule] = {}
        self._is_inventory = False  # whether the latest ask was for no more
        self._last_copy = 0
        self._turn: int | None = None

    def copies(self) -> set[int]:
        return {self._last_copy, (self.pending and self.pending.find_copy()) or 0}

    def is_due(self, process: int, now: float, needed: Collection[int]) -> bool:
        """The diagnosis is waiting for the `needed` processes."""
        schedule = self._schedules.get(process, Schedule())
        if self.pending or now < schedule.next_snapshot(process in needed):
            return False
        awaited = (self._schedules[key] for key in needed if key in self._schedules)
        return process in needed or not any(schedule.would_hold_up(each, now) for each in awaited)

    def is_rehearsal_due(self, process: int, now: float) -> bool:
        """It waits only after a failure."""
        schedule = self._inventory_schedules.get(process, Schedule())
        return self.pending is None and (not schedule.failures or now >= schedule.due)

    def is_inventory_due(self, process: int, now: float) -> bool:
        schedule = self._inventory_schedules.get(process, Schedule())
        return self.pending is None and now >= schedule.next_inventory()

    def _schedule_of(self, process: int) -> Schedule:
        schedules = self._inventory_schedules if self._is_inventory else self._schedules
        return schedules.setdefault(process, Schedule())

    def taken(self, process: int) -> int:
        return self._schedules.get(process, Schedule()).taken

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
                self._keep(self.pending, result, now)
        except SnapshotError as error:
            self._fail(watched, now, str(error))
        self._drop_pending()

    def _keep(self, pending: PendingSnapshot, result: list[Found], now: float) -> None:
        watched = pending.watched
        for device, snapshot, inventory in result:
            events: list[Measurement] = [inventory] if self._is_inventory else [snapshot, inventory]
            for event in events:
                self._writer.add(OnDevice(watched.pool_of(device), event) if device else event)
        schedule = self._schedule_of(watched.process.id)
        schedule.succeed(snapshot.time, now, snapshot.pause, pending.cpu_seconds, pending.size)

    def _fail(self, watched: WatchedProcess, now: float, reason: str) -> None:
        schedule = self._schedule_of(watched.process.id)
        schedule.fail(now)
        is_awaited = not self._is_inventory or watched.process.earlier_seconds
        if schedule.failures == 3 and watched.sampled and is_awaited:
            text = f"No snapshot of {watched.process.name}: {reason or 'it was always busy'}."
            self._writer.add(Note(now, text))

    def _count_pause(self, pending: PendingSnapshot) -> None:
        if pause := pending.pause():
            self._schedule_of(pending.watched.process.id).count_pause(pause, pending.size)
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

"""Takes snapshots: one at a time, when they are due, and only if there is room."""

from collections.abc import Collection
from itertools import takewhile

from stanch.collect.snapshot.pending import PendingSnapshot, SnapshotError, TracePlan
from stanch.collect.snapshot.reply import Found
from stanch.collect.snapshot.room import Room
from stanch.collect.system.limits import Limits
from stanch.collect.system.target import WatchTarget
from stanch.collect.watched import WatchedProcess
from stanch.diagnose import catalogue
from stanch.diagnose.measure.counted import are_too_few
from stanch.doctor.snapshots.schedule import TRIES, Schedule
from stanch.recording.events import (
    Measurement,
    Note,
    OnDevice,
    Pauses,
    Reading,
    Snapshot,
    TracedRun,
    Usage,
)
from stanch.recording.writer import Writer

_STRICT_OVERCOMMIT = "More swap, or vm.overcommit_memory=0, would make room."
_MOST_PATIENCE = 16  # times the usual
_RECENT_SECONDS = 60  # A peak this recent may come again while a copy lives.


class Snapshots:
    def __init__(self, target: WatchTarget, limits: Limits, room: Room, writer: Writer) -> None:
        self.pending: PendingSnapshot | None = None
        self._target = target
        self._limits = limits
        self._room = room
        self._writer = writer
        self._schedules: dict[int, Schedule] = {}
        self._inventory_schedules: dict[int, Schedule] = {}
        self._is_inventory = False  # The latest request was for an inventory or a traced run only.
        self._last_copy = 0
        self._most_taken = 0
        self._turn: int | None = None

    @property
    def most_taken(self) -> int:
        """The most memory that any copy has taken, including one that still lives."""
        guard = self.pending.guard if self.pending else None
        return max(self._most_taken, guard.most_taken if guard else 0)

    def copies(self) -> set[int]:
        return {self._last_copy, (self.pending and self.pending.find_copy()) or 0}

    def is_due(self, process: int, now: float, needed: Collection[int]) -> bool:
        """Return whether a snapshot is due. The diagnosis is waiting for those in `needed`."""
        schedule = self._schedules.get(process, Schedule())
        if self.pending or now < schedule.next_snapshot(process in needed):
            return False
        awaited = (self._schedules[key] for key in needed if key in self._schedules)
        return process in needed or not any(schedule.would_hold_up(each, now) for each in awaited)

    def is_traced_run_due(self, process: int, now: float) -> bool:
        """Return whether a traced run may start. Only a failure or another copy makes it wait."""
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
        plan: TracePlan | None = None,
    ) -> None:
        """Request a snapshot of the process.

        Inventories and traced runs have their own schedule, so that they do not delay a diagnosis.
        """
        self._is_inventory = only_inventory or plan is not None
        if not self._limits.may_commit(watched.reserved):
            self._fail(watched, now, "there was too little free memory for it", _STRICT_OVERCOMMIT)
        elif watched.has_own_filter:
            self._fail(watched, now, "it has a seccomp filter of its own, which might kill it")
        elif watched.sampled and self._has_turn():
            previous = [] if only_inventory else self._last_of(watched.process.id)
            packages = sorted({"numpy", *(entry.package for entry in catalogue.entries())})
            try:
                self.pending = PendingSnapshot(
                    self._target,
                    watched,
                    previous,
                    now,
                    usage.anonymous,
                    packages,
                    self._room,
                    plan,
                )
                # A step may spend long in native code. An inventory is not worth that wait.
                if not self._is_inventory:
                    failures = self._schedule_of(watched.process.id).failures
                    self.pending.patience *= min(_MOST_PATIENCE, 2**failures)
            except SnapshotError as error:
                self._fail(watched, now, str(error))
                self._drop_pending()
            self.poll(now)

    def follow(self, reading: Reading) -> None:
        recording, since = self._writer.recording, reading.time - _RECENT_SECONDS
        readings = takewhile(lambda each: each.time > since, reversed(recording.readings))
        peak_readings = takewhile(lambda each: each.time > since, reversed(recording.peak_readings))
        recent = [each.held for each in readings] + [each.held for each in peak_readings]
        self._room.held = reading.held
        self._room.recent_peak_excess = max(recent, default=reading.held) - reading.held

    def _last_of(self, process: int) -> list[Snapshot]:
        recording = self._writer.recording
        pools = (recording, *recording.devices.values())
        last = [each for pool in pools for each in pool.snapshots.get(process, [])[-1:]]
        return [snapshot for snapshot in last if snapshot.time == last[0].time]

    def _has_turn(self) -> bool:
        """Return whether this run may make a copy now.

        Past half full, the runs on a machine take turns, since their copies might not fit together.
        """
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
            if (result := self.pending.poll(now)) is None:
                return
            if isinstance(result, TracedRun):
                self._writer.add(result)
                if reason := self.pending.why_cut_short:
                    text = f"The traced run of {watched.process.name} was cut short: {reason}."
                    self._writer.add(Note(now, text))
            else:
                self._keep(self.pending, result, now)
        except SnapshotError as error:
            self._fail(watched, now, str(error), error.remedy)
        self._drop_pending()

    def _keep(self, pending: PendingSnapshot, result: list[Found], now: float) -> None:
        watched = pending.watched
        for device, snapshot, inventory in result:
            events: list[Measurement] = [inventory] if self._is_inventory else [snapshot, inventory]
            for event in events:
                self._writer.add(OnDevice(watched.pool_of(device), event) if device else event)
        schedule = self._schedule_of(watched.process.id)
        schedule.succeed(snapshot.time, now, snapshot.pause, pending.cpu_seconds, pending.inherited)
        schedule.has_too_few = any(
            are_too_few(device.snapshots.get(watched.process.id, []))
            for device in self._writer.recording.devices.values()
        )

    def _fail(self, watched: WatchedProcess, now: float, reason: str, remedy: str = "") -> None:
        schedule = self._schedule_of(watched.process.id)
        schedule.fail(now)
        is_awaited = not self._is_inventory or watched.process.earlier_seconds
        beyond = schedule.failures - TRIES
        is_news = beyond == 0 or (beyond > 0 and reason != schedule.reason)
        schedule.reason = reason
        if is_news and watched.sampled and is_awaited:
            text = f"No snapshot of {watched.process.name}: {reason or 'it was always busy'}."
            self._writer.add(Note(now, text, watched.process.id, remedy))

    def _count_pause(self, pending: PendingSnapshot) -> None:
        if pause := pending.pause:
            schedule = self._schedule_of(pending.watched.process.id)
            schedule.count_pause(pause, pending.inherited, pending.held)
            past = self._writer.recording.pauses
            longest = max(past.longest, pause, pending.longest_hold)
            self._writer.add(Pauses(past.count + 1, past.seconds + pause + pending.held, longest))

    def _drop_pending(self) -> None:
        if self.pending:
            self.pending.close()
            self._count_pause(self.pending)
            self._most_taken = self.most_taken
            self._last_copy = self.pending.copy_pid or 0
            self.pending = None
        if self._turn is not None:
            turn, self._turn = self._turn, None
            self._target.host.close(turn)

    def close(self) -> None:
        self._drop_pending()

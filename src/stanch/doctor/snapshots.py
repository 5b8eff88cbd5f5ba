"""Rations snapshots: one at a time, ever rarer, and never when memory is short."""

import re
from dataclasses import dataclass

from stanch.collect import proc
from stanch.collect.host import Host
from stanch.collect.limits import Limits
from stanch.collect.machine import Machine
from stanch.collect.member import Member
from stanch.collect.snapshot import PendingSnapshot, SnapshotError
from stanch.diagnose import catalogue
from stanch.recording.events import Note, Pauses, Usage
from stanch.recording.writer import Writer
from stanch.units import GB, MB

_SHORTEST_GAP = 8.5
_QUICK_SNAPSHOTS = 3  # what a diagnosis needs
_LATER_GAP = 20
_LONGEST_GAP = 900
_GAP_IN_PAUSES = 200
_SLOWEST_PAUSE_A_GB = 0.05  # any more was spent waiting for a core
_GAP_IN_WALKS = 30
_URGENT_SNAPSHOTS = 8  # up to this many, an undecided finding may hurry the next
_URGENT_GAP_IN_WALKS = 4
_RETRY_SECONDS = 2
_ROOM_KEPT_FREE = 50 * MB


@dataclass
class _Ration:
    taken: int = 0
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
    def __init__(self, machine: Machine, limits: Limits, writer: Writer) -> None:
        self.pending: PendingSnapshot | None = None
        self._machine = machine
        self._limits = limits
        self._writer = writer
        self._rations: dict[int, _Ration] = {}
        self._last_copy = 0
        self._turn: int | None = None
        self._usual_filters = proc.seccomp_filters(proc.figures(machine.host, "/proc/self/status"))

    def copies(self) -> set[int]:
        return {self._last_copy, (self.pending and self.pending.find_copy()) or 0}

    def is_due(self, process: int, now: float, needed: bool) -> bool:
        ration = self._rations.get(process, _Ration())
        affordable = _GAP_IN_PAUSES * (ration.paused + ration.pause)
        due = max(affordable, ration.earliest if needed else ration.due)
        return self.pending is None and now >= due

    def taken(self, process: int) -> int:
        return self._rations.get(process, _Ration()).taken

    def ask(self, member: Member, usage: Usage, now: float) -> None:
        if not self._limits.has_room_for_copy(usage.anonymous + member.pinned, member.reserved):
            self._fail(member, now, "there was too little free memory for it")
        elif member.pinned and not _copies_pinned_pages(self._machine.host):
            self._fail(
                member,
                now,
                "it has pinned pages, which this kernel may not copy safely",
            )
        elif member.seccomp_filters > self._usual_filters:
            self._fail(member, now, "it has a seccomp filter of its own, which might kill it")
        elif member.sampled and self._has_turn():
            earlier = self._writer.recording.snapshots.get(member.process.id, [])
            previous = earlier[-1] if earlier else None
            packages = sorted({"numpy", *(entry.package for entry in catalogue.entries())})
            self.pending = PendingSnapshot(
                self._machine, member, previous, now, usage.anonymous, packages
            )

    def _has_turn(self) -> bool:
        """Past half full, the copies of several runs might not fit together."""
        limit = self._limits.real()
        if limit.room < limit.size / 2:
            try:
                self._turn = self._machine.host.take_turn()
            except OSError as error:
                return not isinstance(error, BlockingIOError)
        return True

    def poll(self, now: float) -> None:
        if self.pending is None:
            return
        member = self.pending.member
        try:
            if self._limits.real().room < _ROOM_KEPT_FREE:
                raise SnapshotError("memory ran short while it was being taken")
            snapshot = self.pending.poll(now)
            if snapshot is None:
                return
            self._writer.add(snapshot)
            self._schedule(member.process.id, snapshot.time, snapshot.pause, now)
        except SnapshotError as error:
            self._fail(member, now, str(error))
        self._drop_pending()

    def _schedule(self, process: int, cloned: float, pause: float, now: float) -> None:
        ration = self._rations.setdefault(process, _Ration())
        # However slow the walk, the job's age at most doubles, so that a holder stays fresh.
        walk = now - cloned
        cost = max(_GAP_IN_PAUSES * pause, min(_GAP_IN_WALKS * walk, cloned))
        urgent = max(_GAP_IN_PAUSES * pause, _URGENT_GAP_IN_WALKS * walk)
        ration.taken += 1
        ration.due = ration.earliest = cloned + _SHORTEST_GAP
        if (later := ration.taken - _QUICK_SNAPSHOTS) >= 0:
            gap = min(_LONGEST_GAP, _LATER_GAP * 2 ** min(10, later))
            # The first few may have come too soon to see the job at work.
            ration.due = cloned + (max(gap, cost) if later else gap)
            if later > 0:
                is_urgent = ration.taken < _URGENT_SNAPSHOTS
                ration.earliest += urgent if is_urgent else max(cost, gap / 4)
        ration.failures = 0

    def _fail(self, member: Member, now: float, reason: str) -> None:
        ration = self._rations.setdefault(member.process.id, _Ration())
        wait = _RETRY_SECONDS * 2 ** min(10, ration.failures)
        ration.due = ration.earliest = now + min(_LONGEST_GAP, wait)
        ration.failures += 1
        if ration.failures == 3 and member.sampled:
            text = f"No snapshot of {member.process.name}: {reason or 'it was always busy'}."
            self._writer.add(Note(now, text))

    def _count_pause(self, pending: PendingSnapshot) -> None:
        if pause := pending.pause():
            ration = self._rations.setdefault(pending.member.process.id, _Ration())
            ration.pause = min(pause, _SLOWEST_PAUSE_A_GB * pending.size / GB)
            ration.paused += ration.pause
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
            self._machine.host.close(turn)

    def close(self) -> None:
        self._drop_pending()

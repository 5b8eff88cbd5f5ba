"""Finds out which processes failed or were killed, and whether the OOM killer did it."""

import signal
from collections.abc import Iterator

from stanch.collect.peaks.members import Member, Members
from stanch.collect.system import proc
from stanch.collect.system.limits import Limits
from stanch.collect.system.target import Exit, WatchTarget
from stanch.recording.events import Ending, Reading
from stanch.units import MB

# A large process takes this long to give its memory back, and only then can be waited for.
_KILL_LASTS_SECONDS = 10
_SLACK = 2 * MB  # The kernel's page counts lag.
_LEAST_VICTIM_SHARE = 0.1  # of the job's memory


class Endings:
    def __init__(self, target: WatchTarget, limits: Limits, members: Members) -> None:
        self._target = target
        self._limits = limits
        self._members = members
        self._kills = limits.kills()
        self._unclaimed_kills: list[float] = []  # when each OOM kill was noticed
        self._exits: dict[int, tuple[float, Exit]] = {}  # by pid
        self._settled: set[int] = set()  # process ids

    def hear(self, pid: int, time: float, how: Exit) -> None:
        self._exits[pid] = time, how

    def _count_kills(self, now: float) -> None:
        kills, earlier = self._limits.kills(), self._kills
        self._kills = kills
        new = 0 if kills is None or earlier is None else kills - earlier
        noticed = self._unclaimed_kills + [now] * new
        self._unclaimed_kills = [time for time in noticed if time > now - _KILL_LASTS_SECONDS]

    def _exit_of(self, pid: int, state: proc.Identity | None, now: float) -> tuple[float, Exit]:
        if pid in self._exits:
            return self._exits.pop(pid)
        if pid in self._target.exits:
            return now, Exit(self._target.exits[pid], self._target.highest_resident.get(pid, 0))
        return now, Exit(state.exit_code if state else None, 0)

    def _bounds(self, member: Member, highest: int) -> tuple[int | None, int | None]:
        """Return a lower and an upper bound on the most memory that the process held. The kernel's
        `highest` may be that of its parent or of a child."""
        if not highest:
            return None, None
        usage = member.usage
        not_its_own = max(usage.resident, usage.anonymous) - usage.share
        records = [other.highest_resident for other in self._members.by_pid.values()]
        is_new = highest > max(records) + _SLACK
        return max(0, highest - not_its_own) if is_new else None, max(0, highest - not_its_own)

    def _was_killed_by_kernel(self, member: Member, code: int | None, held: int) -> bool:
        is_victim = code == -signal.SIGKILL or (
            code is None
            and member.usage.share >= _LEAST_VICTIM_SHARE * held
            and any(member.seen <= time for time in self._unclaimed_kills)
            and self._is_unheard(member)
        )
        if not (is_victim and self._unclaimed_kills):
            return False
        del self._unclaimed_kills[0]
        return True

    def _is_unheard(self, member: Member) -> bool:
        """Return whether its failure would go unreported, as its parent has no sampler."""
        parents = [m.process for m in self._members.by_pid.values()]
        return all(parent.blind for parent in parents if parent.id == member.process.parent)

    def since_last(self, reading: Reading) -> Iterator[tuple[Member, Ending]]:
        """Yield the processes that failed since the last call. Call this at each reading."""
        now, members = reading.time, self._members.by_pid
        self._count_kills(now)
        self._settled &= {member.process.id for member in members.values()}
        self._exits = {pid: heard for pid, heard in self._exits.items() if pid in members}
        missing = {
            pid: member
            for pid, member in members.items()
            if member.process.id not in reading.processes.keys() | self._settled
        }
        states = proc.identities(self._target.host, missing)
        held = sum(member.usage.share for member in members.values())
        for pid, member in sorted(missing.items(), key=lambda pair: -pair[1].usage.share):
            if pid in states and states[pid].state != "Z":
                continue  # It has run `exec`, or is still exiting.
            time, how = self._exit_of(pid, states.get(pid), now)
            if pid in self._target.ended_by_stanch:
                continue
            by_kernel = self._was_killed_by_kernel(member, how.code, held)
            if by_kernel or how.code is not None:
                self._settled.add(member.process.id)
            if by_kernel or how.code:
                yield member, self._ending(member, time, how, by_kernel)

    def _ending(self, member: Member, time: float, how: Exit, by_kernel: bool) -> Ending:
        reached, at_most = self._bounds(member, how.highest_resident)
        return Ending(
            time=time,
            process=member.process.id,
            exit_code=how.code,
            reached=reached,
            at_most=at_most,
            killed_at=self._limits.oom_limit() if by_kernel else None,
            shared_space=self._limits.shared_space(),
        )

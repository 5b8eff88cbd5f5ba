"""Remembers each process from one reading to the next, and for a while after it has ended."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, field

from stanch.collect.sampler.black_box import Entry, HeavySite, Profile
from stanch.collect.sampler.cells import Cells
from stanch.collect.sampler.sites import Author
from stanch.collect.watched import WatchedProcess
from stanch.recording.events import Event, Process, Reading, Usage
from stanch.units import MB

_REMEMBERED_SECONDS = 30
# The kernel's count may rise this far beyond what the samples show, as with Python's free pools.
_UNSAMPLED, _UNSAMPLED_SHARE = 4 * MB, 0.05


def corrected(sites: list[HeavySite], surprise: int, doubt: int) -> dict[int, tuple[int, int]]:
    """Return the sizes by site, with the error in their sum (`surprise`) shared out by variance.
    `doubt` is the variance of all other memory."""
    variance = doubt + sum(site.variance for site in sites)
    sizes: dict[int, tuple[int, int]] = {}
    for site in sites:
        size = max(site.certain, site.weight + surprise * site.variance // variance)
        sizes[site.site] = sizes.get(site.site, (0, 0))[0] + size, 0
    return sizes


@dataclass
class Member:
    process: Process
    author: Author
    usage: Usage = field(default_factory=lambda: Usage(0, 0))  # at its last reading
    seen: float = 0
    highest_resident: int = 0
    private: int = 0
    lowest: int = 0  # least anonymous memory between the last two readings
    sized_at: float = 0  # when its size was last read
    is_read: bool = False  # A fork may start and end between two readings.
    is_recorded: bool = False

    def share_at(self, entry: Entry, profile: Profile) -> int:
        """Return the memory that the process held when it wrote this entry."""
        usage = self.usage
        sampled = sum(size for size, _ in usage.sites.values())
        by_samples = max(0, profile.weight - sampled)
        rise = entry.anonymous - usage.anonymous if entry.anonymous else by_samples
        # A fork must not be charged with its parent's latest gains, or with its unwritten arrays.
        if entry.parent and not (self.is_read and entry.anonymous):
            rise = min(rise, entry.gained)
        return max(0, usage.share + rise)

    def usage_at(self, entry: Entry, profile: Profile) -> Usage:
        share, sites = self.share_at(entry, profile), profile.sites(self.author)
        anonymous = self.usage.anonymous + share - self.usage.share
        sampled_rise = profile.weight - sum(size for size, _ in self.usage.sites.values())
        surprise = share - self.usage.share - sampled_rise
        doubt = int(_UNSAMPLED + _UNSAMPLED_SHARE * anonymous) ** 2
        sizes = corrected(sites, surprise, doubt)
        return Usage(anonymous, share, imports=self.usage.imports, sites=sizes)


class Members:
    def __init__(self, record: Callable[[Event], None]) -> None:
        self.by_pid: dict[int, Member] = {}
        self._ids = itertools.count(1)
        self._record = record

    def id_for(self, pid: int) -> int:
        """Return an id for a newly found process, which the black box may already have named."""
        heard = self.by_pid.get(pid)
        return heard.process.id if heard and not heard.is_read else next(self._ids)

    def admit(self, processes: dict[int, WatchedProcess], now: float) -> None:
        for pid, watched in processes.items():
            member = self.by_pid.get(pid)
            if member is None or member.process.id != watched.process.id:
                member = self.by_pid[pid] = self._new(watched.process, now)
            member.process, member.is_recorded = watched.process, True
            member.lowest, member.sized_at = watched.lowest, watched.sized_at
            member.author = watched.sampled.author if watched.sampled else member.author

    def _new(self, process: Process, now: float) -> Member:
        """Make a member. A fork begins with its parent's sizes, and a share of zero."""
        parents = (m for m in self.by_pid.values() if m.process.id == process.parent)
        parent = next(parents, None)
        member = Member(
            process, parent.author if parent else Author(b"", Cells(process.pid)), seen=now
        )
        if parent and process.forked:
            member.usage = Usage(parent.usage.anonymous, 0, sites=parent.usage.sites)
        return member

    def follow(self, reading: Reading, processes: dict[int, WatchedProcess]) -> None:
        for pid, watched in processes.items():
            member = self.by_pid[pid]
            member.usage, member.seen = reading.processes[watched.process.id], reading.time
            member.highest_resident, member.is_read = watched.highest_resident, True
            member.private = watched.private
        oldest = reading.time - _REMEMBERED_SECONDS
        self.by_pid = {pid: member for pid, member in self.by_pid.items() if member.seen > oldest}

    def author_of(self, entry: Entry, time: float) -> Member | None:
        if entry.pid not in self.by_pid and (parent := self.by_pid.get(entry.parent)):
            name, key = parent.process.name, parent.process.id
            process = Process(next(self._ids), entry.pid, name, False, time, key, forked=True)
            self.by_pid[entry.pid] = self._new(process, time)
        return self.by_pid.get(entry.pid)

    def id_of(self, member: Member) -> int:
        """Return the id for an event to use, first recording the process if that is needed."""
        if not member.is_recorded:
            member.is_recorded = True
            self._record(member.process)
        return member.process.id

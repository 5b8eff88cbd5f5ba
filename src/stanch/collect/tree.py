"""Follows the job's processes and takes a reading of all of them."""

import contextlib
import os
from collections import defaultdict
from collections.abc import Callable, Iterator

from stanch.collect.attach.target import AttachedTarget
from stanch.collect.peaks.recorder import PeakRecorder
from stanch.collect.sampler.black_box import BlackBox
from stanch.collect.sampler.sites import SiteRegistry
from stanch.collect.segments import Segments
from stanch.collect.system import proc, raylet
from stanch.collect.system.cards import Cards
from stanch.collect.system.host import Host
from stanch.collect.system.limits import Limits
from stanch.collect.system.names import Namer
from stanch.collect.system.target import WatchTarget
from stanch.collect.watched import Common, ReplacedError, WatchedProcess
from stanch.recording.events import CellRun, Event, Process, Reading, SharedMemory, Usage
from stanch.units import MB

# Reading smaps may take this share of the time. The first diagnosis needs frequent readings.
_EARLY_SHARE, _LATER_SHARE, _EARLY_SECONDS = 0.03, 0.003, 120
_NOTABLE_SURPLUS = 16 * MB  # of a new fork's memory over its parent's


def _has_own_pids(target: WatchTarget) -> bool:
    return isinstance(target, AttachedTarget) and target.has_own_pids


def _surplus_of_fork(host: Host, pid: int, parent: int) -> int | None:
    """Return a fork's anonymous memory less its parent's, or None for a child of vfork.

    Such a child uses its parent's memory. A true fork differs, as it begins with no file pages.
    """
    try:
        before, own, after = (
            proc.figures(host, f"/proc/{p}/status") for p in (parent, pid, parent)
        )
    except OSError:
        return 0
    marks = [(status.get("RssFile"), status.get("VmPeak")) for status in (own, before, after)]
    if own.get("RssFile") and marks[0] in marks[1:]:
        return None
    return own.get("RssAnon", 0) - after.get("RssAnon", 0)


def _make_whole(family: list[tuple[WatchedProcess, Usage]]) -> None:
    """Raise a family's shares, which fall short once a fork has ended or while one is unknown.

    A family holds at least all of one member, and what is private to the others. A new fork may
    share pages that were private before, so nothing is added to a fork whose share is a guess.
    """
    private = sum(watched.private for watched, _ in family)
    floors = [
        watched.anonymous + (0 if watched.sharing.is_guess else private - watched.private)
        for watched, _ in family
    ]
    missing = max(floors) - sum(usage.share for _, usage in family)
    family[floors.index(max(floors))][1].share += max(0, missing)


class ProcessTree:
    def __init__(
        self, target: WatchTarget, limits: Limits, record: Callable[[Event], None]
    ) -> None:
        self.processes: dict[int, WatchedProcess] = {}  # by pid
        self.cost_of_shares = 0.0  # CPU seconds in the last reading, on a budget of their own
        self.outside_raylet: int | None = None
        self._target = target
        self._host = host = target.host
        self._limits = limits
        self._record = record
        registry, is_outside = SiteRegistry(host, record), target.approach == "outside"
        filters = proc.seccomp_filters(proc.figures(host, "/proc/self/status"))
        # In a container, the doctor's path to the black box would name another process's file.
        self._box = BlackBox(host, registry, not is_outside and not _has_own_pids(target))
        filters = target.usual_filters if isinstance(target, AttachedTarget) else filters
        cards = Cards(is_wanted=target.main_pid is not None and not is_outside)
        self._common = Common(
            host,
            limits,
            cards,
            registry,
            Namer(),
            target.approach,
            self._box.path,
            filters,
            target.now,
        )
        self._segments = Segments(host)
        self._store = raylet.StoreReader(host)
        self._shared = SharedMemory()
        self._strangers = set(target.unrelated_pids)
        self._recorded: dict[int, Process] = {}
        self._measured = self._cost_of_measuring = 0.0
        self._is_in_doubt = False  # A new fork has memory that may be its own or its siblings'.
        self.peaks = PeakRecorder(target, limits, self._box, cards, record)

    def discover(self, now: float, copies: Callable[[], set[int]]) -> None:
        """Find new processes. `copies` is called after the scan, when any new copy is known."""
        running, ancestor = proc.running_pids(self._host), self._target.ancestor
        self._strangers &= running
        fresh = proc.identities(self._host, running - self._strangers - self.processes.keys())
        excluded = copies() | (set() if self._target.approach == "started" else {os.getpid()})
        while born := [
            pid
            for pid, identity in fresh.items()
            if identity.parent in self.processes
            or (identity.parent == ancestor and self._target.owns(pid))
        ]:
            for pid in born:
                identity = fresh.pop(pid)
                if pid not in excluded and not identity.is_clone and identity.state != "Z":
                    self._admit(pid, identity, now)
        # A child of a process that has just ended is looked at again next time.
        outside = {0, *self._strangers} - {ancestor}
        self._strangers |= {pid for pid in fresh if fresh[pid].parent in outside}

    def _is_python(self, watched: WatchedProcess) -> bool:
        try:
            path = f"/proc/{watched.process.pid}/exe"
            return bool(watched.sampled) or b"python" in self._host.link(path)
        except OSError:
            return False

    def _admit(self, pid: int, identity: proc.Identity, now: float) -> None:
        parent = self.processes.get(identity.parent)
        if parent and identity.has_not_execed:
            if (surplus := _surplus_of_fork(self._host, pid, identity.parent)) is None:
                return
            self._is_in_doubt |= surplus > _NOTABLE_SURPLUS
        # Behind a shell script, the first Python is the main process.
        under_main = parent is not None and parent.process.main and not self._is_python(parent)
        is_attached = self._target.approach == "attached"
        process = Process(
            id=self.peaks.id_for(pid),
            pid=pid,
            name="",
            main=pid == self._target.main_pid or under_main,
            started=now,
            parent=parent.process.id if parent else None,
            forked=identity.has_not_execed and not (is_attached and parent is None),
            earlier_seconds=proc.age(self._host, identity) if is_attached else None,
        )
        self.processes[pid] = WatchedProcess(process, self._common, parent)

    def _read_members(self, now: float, copied: int | None) -> dict[int, Usage]:
        usages = {}
        for pid, watched in list(self.processes.items()):
            try:
                usages[pid] = watched.read(now, has_copy=pid == copied)
            except (OSError, ReplacedError):
                self.processes.pop(pid).close()  # After an exec, it is discovered anew.
                self._recorded.pop(pid, None)
                continue
            if self._recorded.get(pid) != watched.process:
                self._recorded[pid] = watched.process
                self._record(watched.process)
            self.record_cell_runs(watched)
            while watched.sampled and watched.sampled.new_segments:
                name_hash, site = watched.sampled.new_segments.pop(0)
                self._segments.note(name_hash, watched.process.id, site)
        families = defaultdict(list)
        for pid, usage in usages.items():
            families[self.processes[pid].sharing.family].append((self.processes[pid], usage))
        for family in families.values():
            _make_whole(family)
        return usages

    def record_cell_runs(self, watched: WatchedProcess) -> None:
        """Record the newest cell that a kernel ran. A fork has its parent's cells but runs none."""
        runs = watched.sampled.take_cell_runs() if watched.sampled else []
        for number, time_ms in sorted(runs)[-1:] if watched.process.is_kernel else ():
            time = max(watched.process.started, time_ms / 1000 - self._target.started)
            self._record(CellRun(time, watched.process.id, number))

    def listen(self) -> None:
        """Poll between readings, since a cell that kills its kernel must be known beforehand."""
        for watched in self.processes.values():
            if watched.process.is_kernel and watched.sampled:
                with contextlib.suppress(OSError):
                    watched.sampled.read_cells(watched.sampled.tables.header())
                self.record_cell_runs(watched)
        self.peaks.listen()

    def _named(self, *names: str) -> list[int]:
        found = [pid for pid, watched in self.processes.items() if watched.process.name in names]
        return [*found, self._target.raylet] if self._target.raylet else found

    def _measure_segments(self, usages: dict[int, Usage], now: float) -> None:
        mappers = [pid for pid, usage in usages.items() if usage.shared_resident]
        share = sum(self.processes[pid].share_of_segments(usages[pid]) for pid in usages)
        store = self._store.measure(self._named(*raylet.STORE_OWNERS))
        self._shared = self._segments.measure(mappers, share, store)
        outside = [self.outside_raylet] if self.outside_raylet else []
        self._limits.follow_raylets(self._named("raylet") + outside, now)

    @contextlib.contextmanager
    def _at_cost_of_shares(self) -> Iterator[None]:
        cost = self._host.cost()
        yield
        self.cost_of_shares += self._host.cost() - cost

    def read(self, now: float, copied: int | None) -> Reading:
        """Take a reading. `copied` is the pid being snapshotted, whose copy halves its shares."""
        budget = _EARLY_SHARE if now < _EARLY_SECONDS or self._is_in_doubt else _LATER_SHARE
        exact = copied is None and now >= self._measured + self._cost_of_measuring / budget
        self.cost_of_shares = 0
        # Sizes are read after shares. A process that frees a shared page meanwhile raises the
        # others' shares of it, and must not also be charged with its own.
        with self._at_cost_of_shares():
            for watched in self.processes.values() if exact else ():
                watched.measure_sharing(alone=len(self.processes) == 1)
        usages = self._read_members(now, copied)
        if exact:
            with self._at_cost_of_shares():
                self._measure_segments(usages, now)
            self._measured, self._cost_of_measuring = now, self.cost_of_shares
            self._is_in_doubt = False
        by_id = {self.processes[pid].process.id: usage for pid, usage in usages.items()}
        held = self._shared.held + sum(usage.share for usage in usages.values())
        summed = sum(usage.resident for usage in usages.values())
        limit, space = self._limits.for_forecast(held, summed), self._limits.shared_space()
        return Reading(now, by_id, self._shared, limit, exact, space)

    def close(self) -> None:
        for watched in self.processes.values():
            watched.close()
        self._box.close()

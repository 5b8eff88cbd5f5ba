"""Watches one process of the job, through /proc and, where possible, through its sampler."""

import contextlib
import math
from collections.abc import Callable
from typing import NamedTuple

import msgspec

from stanch.collect.attach.entry import HOOKED, Entry
from stanch.collect.attach.refusals import UNKNOWN_PYTHON, RefusalError
from stanch.collect.sampler.cells import Cells
from stanch.collect.sampler.sampled import DeviceUse, SampledProcess
from stanch.collect.sampler.sites import Author, SiteRegistry
from stanch.collect.sampler.tables import Header, SamplerTables, Status
from stanch.collect.system import proc, raylet
from stanch.collect.system.cards import Cards
from stanch.collect.system.host import Host
from stanch.collect.system.installed import Installed, installed_job
from stanch.collect.system.limits import Limits
from stanch.collect.system.names import Namer, executable_of, is_kernel, name_of_kernel, rank_in
from stanch.collect.system.target import Approach
from stanch.recording.events import NOT_STARTED_BY_STANCH, Process, Usage

_SETTLING_SECONDS = 3
_RECHECK_SECONDS = 10
_LOOKS_IN_AGES = 0.1  # Checks for a GPU's driver are this share of the process's age apart.
_BLIND = {
    Status.NOT_PYTHON: "it is not a Python that the sampler can reach",
    Status.UNKNOWN_PYTHON: UNKNOWN_PYTHON,
    Status.BYPASSED: "it has a malloc of its own that bypasses the sampler",
    Status.HOOKED: HOOKED,
    Status.GAVE_UP: "its sampler stopped rather than hold up the job",
}
_NO_SAMPLER = "the sampler is not loaded in it"
_IS_IDLE = "it has run no Python since stanch came"
_LEAST_AGE_TO_ATTACH_SECONDS = 1  # A younger process may still be linking, or about to run `exec`.
_NO_ACCESS = "its memory may not be read (see kernel.yama.ptrace_scope)"


class ReplacedError(Exception):
    """The process now runs another program."""


class Common(NamedTuple):
    """What the watched processes on one machine share."""

    host: Host
    limits: Limits
    cards: Cards
    registry: SiteRegistry
    namer: Namer
    approach: Approach
    box_path: str | None
    usual_filters: int  # seccomp filters that every process has, as in a container
    clock: Callable[[], float]  # seconds since the job's start


class Sharing(NamedTuple):
    """What a process had in common with others, when it was last measured."""

    family: int  # This is the stack's address. Forks inherit it, so it also groups orphans.
    discount: int = 0  # anonymous memory less the process's share of it
    common: int = 0  # an upper bound on the anonymous memory that others map too
    of_segments: int | None = None  # its share of shared memory
    is_guess: bool = False


def _family_of(host: Host, pid: int) -> int:
    return sum(found.stack_start for found in proc.identities(host, [pid]).values())


class WatchedProcess:
    """One program image of a process. An exec makes a new instance."""

    def __init__(self, process: Process, common: Common, parent: "WatchedProcess | None") -> None:
        self.process = process
        self._parent = parent
        self._forked_from = parent if process.forked else None
        self.anonymous = 0
        self.sized_at = 0.0  # On a busy machine, this is well after the reading began.
        self.lowest = 0  # least anonymous memory since the previous reading
        self.sharing = Sharing(_family_of(common.host, process.pid), is_guess=process.forked)
        self._installed: Installed | None = None
        self.sampled: SampledProcess | None = None
        self.pinned_bytes = self.reserved = 0
        self.has_own_filter = False
        self.highest_resident = 0
        self._may_make_syscalls = False
        self.on_card_since: float | None = None  # It is set only if no device was sampled first.
        self._has_driver, self._next_look = False, 0.0
        self.counted: dict[str, DeviceUse] = {}  # device use at the last snapshot
        self.may_free_in_copy = True
        self.copies_too_large = 0  # consecutive copies that grew too large
        self.largest_file: int | None = None
        self._common = common
        self._host = common.host
        self._tables: SamplerTables | None = None
        self._entry: Entry | None = None
        self._is_refused = False
        self._next_check = 0.0

    def close(self) -> None:
        if self._entry:
            self._entry.leave()
        elif self._tables:
            self._tables.close()
        self._tables = self.sampled = self._entry = None

    @property
    def devices(self) -> dict[str, DeviceUse]:
        """Return the use by device name. Only a snapshot sees an allowed share set by a call."""
        if not (self.sampled and self.sampled.devices):
            return {name: use for name, use in self.counted.items() if use.usage.sites}
        shares = {name: use.share_allowed for name, use in self.counted.items()}
        return {
            name: use._replace(share_allowed=shares.get(name) or use.share_allowed)
            for name, use in self.sampled.devices.items()
        }

    @property
    def needs_counting(self) -> bool:
        """Return whether the process may hold device memory, of which the sampler sees none."""
        return bool(self.on_card_since is not None and self.sampled and not self.sampled.devices)

    @property
    def is_being_entered(self) -> bool:
        return self._common.approach == "attached" and self.process.blind == _IS_IDLE

    def pool_of(self, device: str) -> str:
        return self._common.cards.pool_of(device, self.process.pid)

    def _look_for_driver(self, now: float) -> None:
        """Note when the process starts to use a GPU. A loaded driver is not enough: a fork cannot
        use its parent's, and a launcher may load it only to count the cards."""
        cards, parent, pid = self._common.cards, self._forked_from, self.process.pid
        age = now - self.process.started
        self._next_look = now + min(_RECHECK_SECONDS, _LOOKS_IN_AGES * age)
        is_inherited = parent and (parent._has_driver or parent.devices)
        if not self.sampled or self.sampled.devices or is_inherited or not cards.has_library:
            return
        if not self._has_driver and proc.mappings(self._host, pid, containing="/libcuda.so"):
            self._has_driver = True
            with contextlib.suppress(OSError):  # Write access may be denied.
                self.sampled.tables.await_last_error()
        if self._has_driver and cards.may_be_used_by(pid):
            self.on_card_since, self._next_look = now, math.inf

    def _update(self, **changes: object) -> None:
        self.process = msgspec.structs.replace(self.process, **changes)

    def _check(self, now: float) -> None:
        host, pid = self._host, self.process.pid
        settling = now < self.process.started + _SETTLING_SECONDS
        self._next_check = now + (0 if settling else _RECHECK_SECONDS)
        words = proc.command_line(host, pid)
        name = self._common.namer.name(words, self.process.name, executable_of(host, pid))
        if is_kernel(words) and not self.process.forked:
            name = name_of_kernel(proc.environment(host, pid))
            self._update(is_kernel=True)
        limits = proc.soft_limits(host, pid)
        self.largest_file = limits.get("Max file size")
        if not self.process.name:
            self._update(rank=rank_in(proc.environment(host, pid)))
        if name == "gcs_server":
            most = raylet.setting(host, pid, "task_events_max_num_task_in_gcs")
            self._update(task_events_limit=int(most))
        self._update(
            name=name,
            descriptor_limit=limits.get("Max open files"),
            address_limit=limits.get("Max address space"),
            data_limit=limits.get("Max data size"),
            thread_limit=self._common.limits.tasks(limits.get("Max processes")),
        )
        if self._common.approach == "outside":
            self._update(blind=NOT_STARTED_BY_STANCH)
        elif self._common.approach == "attached":
            if self._entry and not self._entry.is_python:  # It may have run `exec` since.
                self.close()
        elif self._tables is None:
            try:
                self._tables = SamplerTables.find(host, pid)
                self._update(blind=None if self._tables else _NO_SAMPLER)
            except PermissionError:
                self._update(blind=_NO_ACCESS)

    def _has_execed(self) -> bool:
        """Ask /proc about an exec, since the tables show only those after they were opened."""
        pid = self.process.pid
        found = proc.identities(self._host, [pid]).get(pid)
        return found is not None and not found.has_not_execed

    def _attach(self, now: float) -> None:
        age = now - self.process.started + (self.process.earlier_seconds or 0)
        if self._tables and self._entry:
            self._entry.beat()
        elif not self._is_refused and age >= _LEAST_AGE_TO_ATTACH_SECONDS:
            try:
                entry = self._entry = self._entry or Entry(
                    self.process.pid, self._common.usual_filters
                )
                self._tables = entry.enter() if entry.is_python else None
                self._update(blind=_IS_IDLE if entry.is_python else _BLIND[Status.NOT_PYTHON])
            except RefusalError as refusal:
                self.close()
                self._is_refused = True
                self._update(blind=str(refusal))

    def read(self, now: float, has_copy: bool) -> Usage:
        """Return the process's usage. Raise OSError if it has ended."""
        pid = self.process.pid
        status = proc.figures(self._host, f"/proc/{pid}/status")
        self.sized_at = self._common.clock()
        if "VmRSS" not in status:
            raise ProcessLookupError
        anonymous = status.get("RssAnon", status["VmRSS"]) + status.get("VmSwap", 0)
        usage = Usage(anonymous, anonymous, status.get("RssShmem", 0), status["Threads"])
        usage.descriptors = self._host.descriptor_count(pid)
        usage.resident = status["VmRSS"]
        self.pinned_bytes, self.reserved = status.get("VmPin", 0), status["VmData"]
        self.has_own_filter = proc.seccomp_filters(status) > self._common.usual_filters
        self.highest_resident = status.get("VmHWM", 0)
        if self.sharing.is_guess and not self.anonymous:  # A new fork may share all that it has.
            self.sharing = self.sharing._replace(discount=anonymous, common=anonymous)
        self.anonymous = self.lowest = anonymous
        usage.share = max(0, anonymous - self.sharing.discount)
        try:
            header = self._tables.header() if self._tables else None
        except OSError:
            raise ReplacedError from None
        if (
            header and header.status == Status.DETACHED
        ):  # The heartbeat was late, so the sampler left.
            raise ReplacedError
        if now >= self._next_check:
            self._check(now)
            if self.process.forked and self._has_execed():
                raise ReplacedError
        if self._common.approach == "attached":
            self._attach(now)
        if now >= self._next_look:
            self._look_for_driver(now)
        usage.address_space = status["VmSize"] if self.process.address_limit else 0
        usage.data = status["VmData"] if self.process.data_limit else 0
        if self._common.approach == "outside":
            usage.heap = self._heap_size()
        if self._tables:
            self._check_seccomp(self._tables)
            header = header or self._tables.header()
            self.lowest = min(anonymous, self._tables.take_trough(header) or anonymous)
            if sampled := self._sampled_now(self._tables, header):
                sampled.read_into(usage, header, now, has_copy)
        return usage

    def _check_seccomp(self, tables: SamplerTables) -> None:
        if self._may_make_syscalls == self.has_own_filter:
            self._may_make_syscalls = not self.has_own_filter
            with contextlib.suppress(OSError):  # Write access may be denied.
                tables.offer_black_box(self._common.box_path or "")
                tables.allow_syscalls(self._may_make_syscalls)

    def request_check(self) -> None:
        if self.sampled:
            with contextlib.suppress(OSError):
                self.sampled.tables.request_check()

    def _heap_size(self) -> int:
        try:
            heaps = proc.mappings(self._host, self.process.pid, containing=" [heap]")
        except PermissionError:
            return 0
        return heaps[-1].end - heaps[0].start if heaps else 0  # A part may be listed twice.

    def _sampled_now(self, tables: SamplerTables, header: Header) -> SampledProcess | None:
        self._update(blind=_BLIND.get(Status(header.status)))
        if header.status != Status.SAMPLING:
            self.sampled = None
        elif self.sampled is None:
            self._name_job(tables)
            host, pid = self._host, self.process.pid
            cells = Cells((self._forked_from or self).process.pid)  # A fork has its parent's cells.
            author = Author(host.link(f"/proc/{pid}/cwd"), cells, self.installed)
            self.sampled = SampledProcess(host, pid, tables, self._common.registry, author)
        return self.sampled

    @property
    def installed(self) -> Installed:
        """Return the job's packages, which are the parent's until this is known to be a Python."""
        return self._installed or (self._parent.installed if self._parent else Installed())

    def _name_job(self, tables: SamplerTables) -> None:
        host, pid = self._host, self.process.pid
        self._installed = installed_job(host, pid, proc.command_line(host, pid), self.installed)
        self._parent = None
        if any(self.installed):
            with contextlib.suppress(OSError):  # Write access may be denied.
                tables.name_job(self.installed.packages, self.installed.script)

    def measure_sharing(self, alone: bool) -> None:
        """Measure shared pages. A lone process is skipped, as smaps takes its memory lock."""
        host, pid = self._host, self.process.pid
        if alone:
            self.sharing = Sharing(_family_of(host, pid))
            return
        try:
            rollup = proc.figures(host, f"/proc/{pid}/smaps_rollup")
        except OSError:
            return
        if "Pss" in rollup:  # Pss_Anon and Pss_Shmem came with Linux 5.3.
            share = rollup.get("Pss_Anon", min(rollup["Anonymous"], rollup["Pss"]))
            whole, of_files = rollup["Anonymous"] + rollup["Swap"], rollup["Pss"] - share
            private = max(0, rollup["Private_Dirty"] + rollup["Private_Clean"] - of_files)
            self.sharing = Sharing(
                family=_family_of(host, pid),
                discount=whole - share - rollup.get("SwapPss", 0),
                common=whole - private,
                of_segments=rollup.get("Pss_Shmem", of_files),
            )

    @property
    def private(self) -> int:
        """Return the anonymous memory that surely no other process shares."""
        return max(0, self.anonymous - self.sharing.common)

    def share_of_segments(self, usage: Usage) -> int:
        measured = self.sharing.of_segments
        return usage.shared_resident if measured is None else min(measured, usage.shared_resident)

"""Attaches to one process, from the first checks until stanch detaches."""

import contextlib
import fcntl
import os
import time

import psutil

from stanch.collect.attach import refusals
from stanch.collect.attach.addresses import find_addresses
from stanch.collect.attach.refusals import RefusalError
from stanch.collect.attach.trampoline import ATTACH_LIBRARY, Command, Memory, Trampoline
from stanch.collect.native.elf import libraries_in
from stanch.collect.sampler.tables import SamplerTables, Status
from stanch.collect.system import proc
from stanch.collect.system.host import LOCAL
from stanch.recording import SUFFIX

_LOOKS_AT_ONCE, _SECONDS_BETWEEN_LOOKS = 8, 0.004
_MOST_TRIES = 3
HOOKED = "another tool, such as tracemalloc, has hooked its allocator"


def recording_of_run(pid: int) -> str | None:
    """Return the folder into which the nearest `stanch run` above the process writes."""
    with contextlib.suppress(psutil.Error):
        for ancestor in psutil.Process(pid).parents():
            for file in ancestor.open_files():
                if file.path.endswith(SUFFIX):
                    return os.path.dirname(file.path)
    return None


def is_under_run(pid: int) -> bool:
    mappings = proc.mappings(LOCAL, pid, containing="libstanch")
    return any(not mapping.path.startswith("/memfd:") for mapping in mappings)


class Entry:
    """The attachment to one process. Each method raises RefusalError, or OSError if the process is
    gone or has run `exec`."""

    def __init__(self, pid: int, usual_filters: int) -> None:
        self._pid = pid
        self._inner_pid = proc.inner_pid(LOCAL, pid)
        self._trampoline: Trampoline | None = None
        self._tables: SamplerTables | None = None
        self._command, self._tries, self._beats = Command.NONE, 0, 0
        self.is_python = True  # This is assumed until the libraries have been read.
        try:
            self._memory = Memory(pid)
        except PermissionError:
            raise refusals.no_permission(pid) from None
        try:
            self._check(usual_filters)
        except BaseException:
            self._memory.close()
            raise

    def _check(self, usual_filters: int) -> None:
        pid = self._pid
        if tracer := int(proc.status(LOCAL, pid).get("TracerPid", 0)):
            raise refusals.traced_by(tracer, pid)
        if is_under_run(pid):
            raise refusals.already_watched("run", recording_of_run(pid))
        try:  # The lock is released with this descriptor, however stanch ends.
            fcntl.flock(self._memory.descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise refusals.already_watched("attach", None) from None
        if proc.seccomp_filters(proc.figures(LOCAL, f"/proc/{pid}/status")) > usual_filters:
            raise RefusalError("it has a seccomp filter of its own, which might kill it")
        if proc.soft_limits(LOCAL, pid).get("Max file size", 2**62) < ATTACH_LIBRARY.stat().st_size:
            raise RefusalError("its limit on a file's size (ulimit -f) is too low for the sampler")

    def _install_trampoline(self) -> Trampoline | None:
        if self._trampoline is None:
            mappings = proc.mappings(LOCAL, self._pid, containing=" /")
            libraries, read = libraries_in(mappings, self._memory.read), self._memory.read
            path = proc.printable(LOCAL.link(f"/proc/{self._pid}/exe")).removesuffix(" (deleted)")
            found = find_addresses(libraries, os.path.basename(path), read, LOCAL.page_size())
            self.is_python = found is not None
            loaded = len({m.inode for m in mappings if "libstanch" in m.path})
            self._trampoline = found and Trampoline(self._memory, found, loaded)
        return self._trampoline

    def _order(self, trampoline: Trampoline, enter: int) -> None:
        has_failed = self._command == Command.LOAD or (
            self._command == Command.MAKE_ROOM and not trampoline.has_buffer
        )
        if has_failed and not enter:
            raise RefusalError(f"the sampler could not be loaded into it: {trampoline.failure}")
        self._command = trampoline.order_entry(enter) if enter else trampoline.order_loading()
        if self._command == Command.NONE and not enter:
            self._tries += 1
            if self._tries >= _MOST_TRIES:
                raise RefusalError(HOOKED)

    def _step(self) -> bool:
        trampoline = self._trampoline
        if trampoline and not trampoline.is_idle:
            if trampoline.is_lost():
                trampoline.call_off()
                self._command = Command.NONE
            return False
        self._tables = tables = self._tables or SamplerTables.find(LOCAL, self._pid)
        header = tables.header() if tables else None
        if header and header.status == Status.SAMPLING and header.pid != self._inner_pid:
            raise RefusalError("it was not made by fork, and may share its parent's memory")
        if tables and header and header.enter and header.status != Status.DETACHED:
            is_ours = header.heartbeat >> 32 == os.getpid() or self._command >= Command.LOAD
            if is_ours or header.status not in (Status.SAMPLING, Status.HOOKED):
                return True
            if header.status == Status.SAMPLING:  # An earlier doctor's attachment must end first.
                tables.beat(0)
                tables.request_check()
                return False
        if tables:
            self.beat()
        if (trampoline := self._install_trampoline()) and trampoline.is_idle:
            self._order(trampoline, header.enter if header else 0)
        return False

    def check_access(self) -> None:
        """Find out whether the process can be attached to, without loading the sampler."""
        with contextlib.closing(self._memory):
            self._install_trampoline()

    def enter(self) -> SamplerTables | None:
        """Return the sampler's tables once it is loaded. For a busy job, one call is enough."""
        for _ in range(_LOOKS_AT_ONCE):
            if self._step():
                self._command = Command.NONE
                self.beat()
                return self._tables
            if not self.is_python:
                break
            time.sleep(_SECONDS_BETWEEN_LOOKS)
        return None

    def beat(self) -> None:
        """Renew the heartbeat that keeps the attachment alive. Its upper half is our pid."""
        if self._tables:
            self._beats += 1
            self._tables.beat(os.getpid() << 32 | self._beats % 2**32)

    def leave(self) -> None:
        """Ask the sampler to detach. The job completes that when it next runs Python."""
        with contextlib.suppress(OSError):
            if self._trampoline:
                self._trampoline.call_off()
            if tables := self._tables or SamplerTables.find(LOCAL, self._pid):
                with contextlib.closing(tables):
                    header = tables.header()
                    if header.pid == self._inner_pid or header.status != Status.SAMPLING:
                        tables.beat(0)
                        tables.request_check()
        self._memory.close()

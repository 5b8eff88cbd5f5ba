"""A job that stanch did not start. Only what /proc says of it is read."""

import contextlib
import fcntl
import os
import struct
import time

from stanch.collect.system import proc
from stanch.collect.system.host import LOCAL
from stanch.collect.system.names import executable_of, is_kernel, name_of_kernel, name_of_process
from stanch.collect.system.target import Approach
from stanch.errors import StanchError

_PIDFD_INFO = struct.Struct("<Q52xi")  # The fields are the request's mask and the exit status.
_PIDFD_GET_INFO, _HAS_EXIT = 0xC040FF0B, 8


def _code_of_reaped(handle: int) -> int | None:
    """Return a reaped process's exit code. Before Linux 6.15, only its parent can learn that."""
    with contextlib.suppress(OSError, ValueError):
        answer = fcntl.ioctl(handle, _PIDFD_GET_INFO, _PIDFD_INFO.pack(_HAS_EXIT, 0))
        given, status = _PIDFD_INFO.unpack(answer)
        return os.waitstatus_to_exitcode(status) if given & _HAS_EXIT else None
    return None


class OutsideTarget:
    """The WatchTarget for a running process whose memory is not opened."""

    def __init__(self, pid: int, needs_maps: bool = True) -> None:
        """Check the pid. Without access to its maps, as for another user, only sizes are known."""
        self.host = LOCAL
        identity = proc.identities(LOCAL, [pid]).get(pid)
        if identity is None or identity.state == "Z":
            raise StanchError(f"no process {pid} is running, or /proc hides it from this user")
        if pid not in proc.running_pids(LOCAL):
            raise StanchError(f"{pid} is a thread; give the id of its process")
        try:
            if not LOCAL.read(f"/proc/{pid}/{'maps' if needs_maps else 'cmdline'}", 1):
                raise StanchError(f"process {pid} is part of the kernel")
            words = proc.command_line(LOCAL, pid)
            self.program = name_of_process(words, executable_of(LOCAL, pid))
            if is_kernel(words):
                self.program = name_of_kernel(proc.environment(LOCAL, pid))
        except PermissionError:
            raise StanchError(
                f"the memory of process {pid} may not be read; run stanch as its user or with "
                "sudo, and in a container add --cap-add SYS_PTRACE"
            ) from None
        except OSError:
            raise StanchError(f"process {pid} has just ended") from None
        self._start_ticks = identity.start_ticks
        self._handle = -1
        with contextlib.suppress(OSError, AttributeError):  # Linux before 5.3 has no pidfd.
            self._handle = os.pidfd_open(pid)
        self.started = time.monotonic()
        self.ancestor = identity.parent
        self.main_pid: int | None = pid
        self.raylet: int | None = None
        self.unrelated_pids: set[int] = set()
        self.exits: dict[int, int] = {}
        self.highest_resident: dict[int, int] = {}
        self.ended_by_stanch: set[int] = set()
        self.approach: Approach = "outside"

    def now(self) -> float:
        return time.monotonic() - self.started

    def owns(self, pid: int) -> bool:
        return pid == self.main_pid

    def has_ended(self) -> bool:
        """Return whether the job has ended. If attached, put any known exit code in `exits`."""
        assert self.main_pid is not None
        found = proc.identities(LOCAL, [self.main_pid]).get(self.main_pid)
        if found and found.state != "Z" and found.start_ticks == self._start_ticks:
            return False
        code = found.exit_code if found and found.state == "Z" else _code_of_reaped(self._handle)
        if code is not None and self.approach == "attached":
            self.exits[self.main_pid] = code
        return True

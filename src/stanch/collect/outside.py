"""A job that stanch did not start. Only what /proc says of it is read."""

import time

from stanch.collect import proc
from stanch.collect.host import LOCAL
from stanch.collect.names import name_of_command
from stanch.errors import StanchError


class OutsideTarget:
    """A WatchTarget."""

    def __init__(self, pid: int) -> None:
        self.host = LOCAL
        identity = proc.identities(LOCAL, [pid]).get(pid)
        if identity is None or identity.state == "Z":
            raise StanchError(f"no process {pid} is running, or /proc hides it from this user")
        if pid not in proc.running_pids(LOCAL):
            raise StanchError(f"{pid} is a thread; give the id of its process")
        try:
            if not LOCAL.read(f"/proc/{pid}/maps", 1):
                raise StanchError(f"process {pid} is part of the kernel")
            self.program = name_of_command(proc.command_line(LOCAL, pid))
        except PermissionError:
            raise StanchError(
                f"the memory of process {pid} may not be read; run stanch as its user or with "
                "sudo, and in a container add --cap-add SYS_PTRACE"
            ) from None
        except OSError:
            raise StanchError(f"process {pid} has just ended") from None
        self.started = time.monotonic()
        self.ancestor = identity.parent
        self.main_pid: int | None = pid
        self.raylet: int | None = None
        self.strangers: set[int] = set()
        self.exits: dict[int, int] = {}
        self.highest_resident: dict[int, int] = {}
        self.ended_by_stanch: set[int] = set()
        self.is_from_outside = True

    def now(self) -> float:
        return time.monotonic() - self.started

    def owns(self, pid: int) -> bool:
        return pid == self.main_pid

"""The reasons why stanch cannot attach to a process, each with a remedy."""

import os
import shlex
import sys

from stanch.collect.system import proc
from stanch.collect.system.host import LOCAL

UNKNOWN_PYTHON = "the sampler knows only the usual builds of CPython 3.7 to 3.15"
_CAP_SYS_PTRACE = 19
_FROM_THE_START = "Next time, start it with `stanch run`."


class RefusalError(Exception):
    def __init__(self, cause: str, remedy: str = _FROM_THE_START) -> None:
        super().__init__(cause)
        self.remedy = remedy


def _again(pid: int) -> str:
    """Return the attach command with Python's full path, since sudo has a PATH of its own."""
    return shlex.join([sys.executable, "-m", "stanch", "attach", str(pid)])


def no_permission(pid: int) -> RefusalError:
    own, theirs = proc.status(LOCAL, "self"), proc.status(LOCAL, pid)
    scope = LOCAL.read_each(("/proc/sys/kernel/yama/ptrace_scope",))[0].strip().decode()
    is_capable = int(own["CapEff"], 16) >> _CAP_SYS_PTRACE & 1
    if scope == "3":
        return RefusalError("kernel.yama.ptrace_scope is 3, which forbids it until a reboot")
    if os.geteuid() == 0 and not is_capable:
        return RefusalError(
            "stanch lacks the capability CAP_SYS_PTRACE",
            "Run `stanch attach` on the container's host, or start the container with "
            "--cap-add SYS_PTRACE.",
        )
    if {*theirs["Uid"].split()} != {str(os.geteuid())}:
        cause = "it belongs to another user"
    elif scope in ("1", "2") and not is_capable:
        cause = f"kernel.yama.ptrace_scope is {scope}"
    else:
        cause = "it is not dumpable, lies in another user namespace, or a security module guards it"
    return RefusalError(cause, f"Run: sudo {_again(pid)}")


def traced_by(tracer: int, pid: int) -> RefusalError:
    found = proc.identities(LOCAL, [tracer]).get(tracer)
    return RefusalError(
        f"{found.name if found else 'a debugger'} (pid {tracer}) is tracing it",
        f"Detach that, then run: stanch attach {pid}",
    )


def already_watched(how: str, recording: str | None) -> RefusalError:
    folder = f" {shlex.quote(recording)}" if recording else ""
    return RefusalError(f"it is already under `stanch {how}`", f"Run: stanch report{folder}")

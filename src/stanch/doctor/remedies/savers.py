"""Finds the processes of a job that can save a checkpoint when they get a signal."""

import contextlib
import os
from typing import NamedTuple

from stanch.collect.system.host import LOCAL
from stanch.collect.watched import WatchedProcess

_SHELLS = (b"sh", b"bash", b"dash", b"zsh", b"ksh")


class Savers(NamedTuple):
    pids: list[int]
    shells: list[int]  # These shells are above the savers, and would go on to their next command.


def _handles(pid: int, number: int) -> bool:
    """Return whether the process handles the signal. gVisor does not say, so assume it does."""
    caught = LOCAL.read(f"/proc/{pid}/status").partition(b"SigCgt:")[2].split()
    return not caught or bool(int(caught[0], 16) >> number - 1 & 1)


def _search(watched: WatchedProcess, processes: dict[int, WatchedProcess], number: int) -> Savers:
    process, found = watched.process, Savers([], [])
    if watched.process.name.startswith("multiprocessing"):
        return found  # A worker's handler belongs to its library, and saves nothing.
    with contextlib.suppress(OSError):
        is_shell = os.path.basename(LOCAL.link(f"/proc/{process.pid}/exe")) in _SHELLS
        if not is_shell and process.forked:
            return found
        if not is_shell and _handles(process.pid, number):
            return Savers([process.pid], [])
        for child in processes.values():
            if child.process.parent == process.id:
                below = _search(child, processes, number)
                found.pids.extend(below.pids)
                found.shells.extend(below.shells)
        found.shells.extend([process.pid] if is_shell and found.pids else [])
    return found


def savers_below(pid: int, processes: dict[int, WatchedProcess], number: int) -> Savers:
    """Return the topmost processes that handle the signal.

    A launcher with no handler is skipped, since it would die and pass nothing on.
    """
    top = next((watched for watched in processes.values() if watched.process.pid == pid), None)
    return _search(top, processes, number) if top else Savers([], [])

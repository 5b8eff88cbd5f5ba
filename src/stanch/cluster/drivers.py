"""Notices that the job has connected to a Ray cluster, from the log that its driver opens."""

import contextlib
import os
import re
import shutil
from collections.abc import Iterator
from typing import NamedTuple

from stanch.cluster.offer import raylets
from stanch.collect.system import proc, raylet
from stanch.collect.system.host import LOCAL

_DRIVER_LOG = re.compile(r"(.+)/python-core-driver-([0-9a-f]{8})f+_\d+\.log")


class Driver(NamedTuple):
    pid: int
    job: str
    address: str
    raylet: int
    python: str  # This is the driver's interpreter, which has the right version of Ray.


def drivers_among(pids: list[int]) -> Iterator[Driver]:
    """Yield the Ray drivers among `pids` whose cluster is not itself among `pids`."""
    for pid in pids:
        with contextlib.suppress(OSError):
            for target in LOCAL.links(f"/proc/{pid}/fd").values():
                found = _DRIVER_LOG.fullmatch(os.fsdecode(target))
                if found and found[0].endswith(f"_{pid}.log"):  # A fork inherits its parent's log.
                    yield from _on_outside_raylet(pid, found[2], found[1], pids)


def _python_of(pid: int) -> str:
    """Return a process's Python by the name it was started with. Resolving would lose its venv."""
    name = os.fsdecode(LOCAL.read(f"/proc/{pid}/cmdline").split(b"\0")[0])
    if "/" in name:
        name = os.path.join(os.fsdecode(LOCAL.link(f"/proc/{pid}/cwd")), name)
    found = shutil.which(name, path=proc.environment(LOCAL, pid).get("PATH"))
    return found or os.fsdecode(LOCAL.link(f"/proc/{pid}/exe"))


def _on_outside_raylet(pid: int, job: str, logs: str, own: list[int]) -> list[Driver]:
    found = []
    for other in set(raylets()) - set(own):
        with contextlib.suppress(OSError, LookupError):
            flags = raylet.flags(LOCAL, other)
            if os.path.samefile(flags["log_dir"], logs):
                driver = Driver(pid, job, flags["gcs_address"], other, _python_of(pid))
                found.append(("head" in flags, driver))
    # Where a machine has several nodes, a driver joins the head.
    return [max(found)[1]] if found else []

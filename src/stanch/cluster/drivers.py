"""Notices that the job has connected to a Ray cluster, from the log that its driver opens."""

import contextlib
import os
import re
import shlex
from collections.abc import Iterator
from typing import NamedTuple

from stanch.cluster.offer import raylets
from stanch.collect import raylet
from stanch.collect.host import LOCAL

_DRIVER_LOG = re.compile(r"(.+)/python-core-driver-([0-9a-f]{8})f+_\d+\.log")


class Driver(NamedTuple):
    pid: int
    job: str
    address: str
    python: str  # the cluster's, which has the right Ray


def drivers_among(pids: list[int]) -> Iterator[Driver]:
    """Those whose cluster is not itself among `pids`."""
    for pid in pids:
        with contextlib.suppress(OSError):
            for target in LOCAL.links(f"/proc/{pid}/fd").values():
                found = _DRIVER_LOG.fullmatch(os.fsdecode(target))
                if found and found[0].endswith(f"_{pid}.log"):  # not a fork's inherited one
                    yield from _on_outside_raylet(pid, found[2], found[1], pids)


def _on_outside_raylet(pid: int, job: str, logs: str, own: list[int]) -> Iterator[Driver]:
    for other in set(raylets()) - set(own):
        with contextlib.suppress(OSError, LookupError, ValueError):
            flags = raylet.flags(LOCAL, other)
            if os.path.samefile(flags["log_dir"], logs):
                python = shlex.split(flags["python_worker_command"])[0]
                yield Driver(pid, job, flags["gcs_address"], python)
                return

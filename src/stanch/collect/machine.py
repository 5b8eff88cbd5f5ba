"""The part of a job that runs on one machine."""

import os
import time
from typing import Protocol

from stanch.collect.host import LOCAL, Host
from stanch.collect.job import Job


class Machine(Protocol):
    host: Host
    started: float  # on its own monotonic clock
    ancestor: int  # the job's processes descend from this pid
    raylet: int | None  # one that was started outside the job
    strangers: set[int]
    exits: dict[int, int]  # exit codes, as far as they are known
    is_from_outside: bool  # if so, no process's memory is opened

    @property
    def main_pid(self) -> int | None: ...

    def now(self) -> float:
        """Seconds since `started`."""

    def owns(self, pid: int) -> bool:
        """Whether this child of the ancestor is the job's."""


class LocalMachine:
    def __init__(self, job: Job) -> None:
        self.host = LOCAL
        self.started = job.started
        self.ancestor = os.getpid()
        self.raylet: int | None = None
        self.strangers = job.earlier_pids
        self.exits = job.exits
        self.is_from_outside = False
        self._job = job

    @property
    def main_pid(self) -> int:
        return self._job.pid

    def now(self) -> float:
        return time.monotonic() - self.started

    def owns(self, pid: int) -> bool:
        return not self._job.is_helper(pid)

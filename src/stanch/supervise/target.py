"""The job that `stanch run` started, as something to watch."""

import os
import time

from stanch.collect.system.host import LOCAL
from stanch.collect.system.target import Approach
from stanch.supervise.supervisor import Supervisor


class SupervisedTarget:
    """The WatchTarget of `stanch run`."""

    def __init__(self, supervisor: Supervisor) -> None:
        self.host = LOCAL
        self.started = supervisor.started
        self.ancestor = os.getpid()
        self.raylet: int | None = None
        self.unrelated_pids = supervisor.earlier_pids
        self.exits = supervisor.exits
        self.highest_resident = supervisor.highest_resident
        self.ended_by_stanch = supervisor.signalled
        self.approach: Approach = "started"
        self._supervisor = supervisor

    @property
    def main_pid(self) -> int:
        return self._supervisor.pid

    def now(self) -> float:
        return time.monotonic() - self.started

    def owns(self, pid: int) -> bool:
        return not self._supervisor.is_helper(pid)

"""The job's workers on one Ray node."""

import time

from stanch.cluster.link import Link
from stanch.cluster.remote_host import remote_host
from stanch.collect.system import proc
from stanch.collect.system.target import Approach


class RayNode:
    """The WatchTarget for one Ray node, whose raylet serves other jobs too."""

    def __init__(self, link: Link, node: str, jobs: set[str]) -> None:
        """`jobs` holds Ray's ids of the job's drivers, and may gain more."""
        self.host = remote_host(link, node)
        agent = int(self.host.link("/proc/self"))
        self.ancestor = int(proc.environment(self.host, agent)["RAY_RAYLET_PID"])
        self.raylet: int | None = self.ancestor
        self.main_pid: int | None = None
        self.unrelated_pids: set[int] = set()
        self.exits: dict[int, int] = {}
        self.highest_resident: dict[int, int] = {}
        self.ended_by_stanch: set[int] = set()
        self.approach: Approach = "started"
        self._jobs = jobs
        self._job_of: dict[int, str] = {}
        self.start_clock()

    def start_clock(self) -> None:
        self.started = self.host.monotonic()
        self._started_here = time.monotonic()

    def now(self) -> float:
        return time.monotonic() - self._started_here

    def owns(self, pid: int) -> bool:
        if pid not in self._job_of:
            environment = proc.environment(self.host, pid)
            if "RAY_RAYLET_PID" not in environment:  # The raylet's child has not yet run `exec`.
                return False
            self._job_of[pid] = environment.get("RAY_JOB_ID", "")
        if self._job_of[pid] not in self._jobs:
            return False
        del self._job_of[pid]
        return True

    def has_workers(self) -> bool:
        everyone = proc.identities(self.host, proc.running_pids(self.host))
        self._job_of = {pid: job for pid, job in self._job_of.items() if pid in everyone}
        return any(self.owns(pid) for pid, own in everyone.items() if own.parent == self.ancestor)

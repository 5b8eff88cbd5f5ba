"""Which processes to watch, and on which machine."""

from typing import Literal, NamedTuple, Protocol

from stanch.collect.system.host import Host

# The sampler was there from the start, or was loaded later, or no process's memory is opened.
Approach = Literal["started", "attached", "outside"]


class Exit(NamedTuple):
    code: int | None  # negative for a signal
    highest_resident: int  # 0 if it is not known


class WatchTarget(Protocol):
    """The processes of a job on one machine: started by stanch, found running, or on a Ray node."""

    host: Host
    started: float  # on that machine's monotonic clock
    ancestor: int  # The job's processes descend from this pid.
    raylet: int | None  # the pid of a raylet that was started outside the job
    unrelated_pids: set[int]  # pids that are known not to be the job's
    exits: dict[int, int]  # exit codes, as far as they are known
    highest_resident: dict[int, int]  # peak RSS of the exited processes, by pid
    ended_by_stanch: set[int]
    approach: Approach

    @property
    def main_pid(self) -> int | None: ...

    def now(self) -> float:
        """Return the seconds since `started`."""

    def owns(self, pid: int) -> bool:
        """Return whether this child of the ancestor belongs to the job."""

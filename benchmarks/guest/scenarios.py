"""What runs in the guest, under which limits, and how it should end."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

JOBS = Path(__file__).resolve().parent / "jobs"
MB = 2**20
LOW, HIGH = 320 * MB, 500 * MB
MAX, V1_MAX = "memory.max", "memory.limit_in_bytes"
SPIKE = "spike.py 1 600"


@dataclass(frozen=True)
class Scenario:
    name: str
    cgroups: Literal["v1", "v2"]
    job: str
    own: dict[str, int] = field(default_factory=dict)  # These settings go to the job's cgroup.
    ancestor: dict[str, int] = field(default_factory=dict)  # These go to its parent cgroup.
    limit: int | None = LOW  # The job meets this limit first. None means the machine's.
    ends: Literal["oom", "group oom", "kill -9", "stopped"] = "oom"
    hides_ancestor: bool = False
    twin: str | None = None  # The twin is the same job, left to run until it dies.

    @property
    def is_slow(self) -> bool:
        return self.job == "leak.py"


SCENARIOS = [
    Scenario("v2-high", "v2", "leak.py", {"memory.high": LOW, MAX: HIGH}, ends="stopped"),
    Scenario("v2-forecast", "v2", "leak.py", {MAX: LOW}, ends="stopped", twin="v2-leak"),
    Scenario("v2-leak", "v2", "leak.py", {MAX: LOW}),
    Scenario("v2-spike", "v2", SPIKE, {MAX: LOW}),
    Scenario("v2-ancestor", "v2", SPIKE, {MAX: HIGH}, {MAX: LOW}),
    Scenario("v2-worker", "v2", "worker.py", {MAX: LOW}),
    Scenario("v2-group", "v2", SPIKE, {MAX: LOW, "memory.oom.group": 1}, ends="group oom"),
    Scenario("v2-kill", "v2", "steady.py", {MAX: HIGH}, limit=HIGH, ends="kill -9"),
    # This is last in its boot, since it empties the page cache. It takes many blocks, since the
    # kernel would refuse one large block.
    Scenario("machine", "v2", "spike.py 40 64", limit=None),
    Scenario("v1-spike", "v1", SPIKE, {V1_MAX: LOW}),
    Scenario("v1-hidden", "v1", SPIKE, {}, {V1_MAX: LOW}, hides_ancestor=True),
]
BY_NAME = {scenario.name: scenario for scenario in SCENARIOS}


def allocating_line(job: str) -> str:
    """Return the line that the job's program marks with `# allocates`, like leak.py:9."""
    program = JOBS / job.split()[0]
    marks = [line.endswith("# allocates") for line in program.read_text().splitlines()]
    return f"{program.name}:{marks.index(True) + 1}"

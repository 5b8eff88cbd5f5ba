"""The diagnosis. These fields are the JSON of `stanch report`: add, never change."""

from typing import Literal

from msgspec import Struct

Verdict = Literal["leak", "bounded", "steady", "undecided"]
Role = Literal["keeps", "allocates", "causes"]


class Line(Struct):
    file: str
    line: int
    role: Role
    function: str
    text: str


class ProcessName(Struct):
    pid: int
    name: str
    main: bool


class Exhaustion(Struct):
    """A limit other than memory."""

    resource: str
    limit: int
    seconds_left: float


class Finding(Struct, kw_only=True):
    verdict: Verdict
    cause: str
    process: ProcessName
    process_count: int = 1
    bytes_per_second: float
    lines: list[Line]
    holder: str | None
    holder_detail: str | None = None
    held_bytes: int = 0
    bound_bytes: int | None = None
    seconds_until_full: float | None = None
    exhausts: Exhaustion | None = None
    why: str
    proof: str | None = None  # None: the finding is an inference
    evidence: list[str] = []
    advice: str


class Forecast(Struct):
    limit_bytes: int | None
    limit_source: str | None
    held_bytes: int
    fits: bool | None
    seconds_left: float | None


class Job(Struct):
    program: str
    host: str
    state: Literal["unfinished", "finished", "killed", "stopped"]
    exit_code: int | None
    signal: str | None
    seconds: float


class Alarm(Struct):
    seconds: float
    text: str


class Diagnosis(Struct):
    verdict: Verdict
    forecast: Forecast
    unexplained_share: float
    findings: list[Finding]
    floor_bytes_per_second: float
    job: Job
    notes: list[str]
    alarms: list[Alarm]

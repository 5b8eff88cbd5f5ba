"""Defines the diagnosis, the JSON of `stanch report`. Fields may be added, but never changed."""

from typing import Literal

from msgspec import Struct

from stanch.recording.events import AlarmKind, NativeFrame

Verdict = Literal["leak", "bounded", "steady", "undecided"]
Role = Literal["keeps", "allocates", "causes"]
DeathCause = Literal[
    "out_of_memory", "allocation_failed", "shared_memory_full", "gpu_out_of_memory"
]
Reason = Literal[
    "growth", "neighbour", "fragmentation", "missing_no_grad", "model", "batch", "request"
]
HOST_POOL = "host"
GRAVEST_FIRST: tuple[Verdict, ...] = ("leak", "undecided", "bounded", "steady")


class Line(Struct):
    file: str
    line: int
    role: Role
    function: str
    text: str


class SizedLine(Line):
    bytes: int  # The line held this much at that moment.
    risen_bytes: int  # This much of `bytes` was above the usual.


class ProcessName(Struct):
    pid: int
    name: str
    main: bool
    host: str
    rank: int | None


class Exhaustion(Struct):
    """A limit other than memory."""

    resource: str
    limit: int
    seconds_left: float


class Known(Struct):
    """An entry of the catalogue that fits a finding."""

    id: str
    kind: Literal["leak", "harmless"]
    package: str
    version: str  # This is the version that the job has.
    explanation: str
    remedy: str
    link: str
    reproduced_on: str | None
    fixed_in: str | None = None


class Narrower(Struct):
    """What a buffer would save, when full, with a smaller type of number."""

    dtype: str
    to: str
    saved_bytes: int


class Finding(Struct, kw_only=True):
    verdict: Verdict
    cause: str
    process: ProcessName
    process_count: int = 1
    hosts: list[str] = []
    ranks: list[int] = []
    bytes_per_second: float
    rate_range: tuple[float, float] | None = None  # in its slowest and fastest segment
    is_paused: bool = False
    is_intended: bool = False
    bytes_per_step: float | None = None  # in one process
    step_counter: str | None = None
    lines: list[Line]
    holder: str | None
    holder_detail: str | None = None
    held_bytes: int = 0
    bound_bytes: int | None = None
    seconds_until_full: float | None = None
    capacity: int | None = None  # This is in the items that the ceiling counts.
    capacity_that_fits: int | None = None
    narrower: Narrower | None = None
    exhausts: Exhaustion | None = None
    why: str
    proof: str | None = None  # If this is None, the finding is an inference.
    evidence: list[str] = []
    advice: str
    known: list[Known] = []
    pool: str = HOST_POOL
    pools: list[str] = []  # This is set if the finding is on several devices.
    native_stack: list[NativeFrame] = []  # innermost first
    bytes_per_call: int | None = None  # Each run of the first line leaves this much.
    packages: dict[str, str] = {}  # These are the versions of the packages on its stacks.
    # This gives the package and version of each installed file in `lines`.
    releases: dict[str, str] = {}


class Forecast(Struct):
    host: str
    limit_bytes: int | None
    limit_source: str | None
    held_bytes: int
    room_bytes: int | None
    fits: bool | None
    seconds_left: float | None
    pool: str = HOST_POOL
    spike_bytes: int = 0  # The forecast allows for a recurring peak of this size.


class MemoryShare(Struct):
    """Memory that goes by one name. At least one of `what`, `holder` and `line` is set."""

    what: str | None
    holder: str | None
    line: Line | None
    bytes: int
    share: float  # of held memory
    process_count: int
    advice: str | None = None  # This is set for what a notebook keeps unasked.


class Peak(Struct):
    held_bytes: int
    seconds: float
    usual_bytes: int
    process: ProcessName | None
    lines: list[SizedLine]
    every_seconds: float | None


class Death(Struct):
    cause: DeathCause
    process: ProcessName
    seconds: float
    held_bytes: int
    requested_bytes: int | None
    limit_bytes: int | None
    limit_source: str | None
    is_inferred: bool
    lines: list[SizedLine]
    rest: list[MemoryShare]
    why: str
    advice: str
    pool: str = HOST_POOL
    reason: Reason | None = None  # This is set for a death on a device.


class Finish(Struct):
    """Whether the job's outermost loop will end before memory runs out."""

    counter: str
    done: int
    total: int
    seconds_left: float
    needs_bytes: int
    fits: bool
    spare_bytes: int | None
    dies_at: int | None
    pool: str = HOST_POOL


class Device(Struct):
    """An accelerator that the job has used. Its forecast is among its machine's pools."""

    host: str
    pool: str
    verdict: Verdict
    held_bytes: int  # at the top of a step
    lasting_bytes: int  # between steps
    cached_bytes: int
    outside_bytes: int  # The job holds this much outside its allocator.
    others_bytes: int
    peak: Peak | None
    holders: list[MemoryShare]


class Kernel(Struct):
    """A notebook's kernel, together with its workers."""

    process: ProcessName
    verdict: Verdict
    held_bytes: int


class ObjectStore(Struct):
    held_bytes: int
    capacity_bytes: int


class Machine(Struct):
    name: str
    verdict: Verdict
    lost: bool
    ranks: list[int]
    bytes_per_second: float
    summed_rss_bytes: int
    object_store: ObjectStore | None
    forecast: Forecast  # This is the forecast of the pool that runs out first.
    pools: list[Forecast] = []
    mapped_file_bytes: int = 0  # This much of summed RSS is mapped files.
    unheld_rise_bytes: int = 0  # Summed RSS rose by this much more than held memory.


class Job(Struct):
    program: str
    host: str
    state: Literal["unfinished", "finished", "killed", "stopped"]
    exit_code: int | None
    signal: str | None
    seconds: float
    attempts: int = 1
    earlier_seconds: float | None = None  # The job had run for this long when stanch attached.
    unwatched_seconds: float = 0


class Pauses(Struct):
    """The pauses that snapshots caused, over all processes."""

    count: int
    seconds: float
    longest_seconds: float


class Footprint(Struct):
    """The most memory that stanch itself took, on any one machine."""

    doctor_bytes: int
    snapshot_bytes: int


class Healed(Struct):
    """What one cure of `--heal` did, over all processes."""

    cure: Literal["collect", "trim"]
    times: int
    saved_bytes: int
    paused_seconds: float


class Alarm(Struct):
    seconds: float
    text: str
    kind: AlarmKind | None = None


class Diagnosis(Struct):
    verdict: Verdict
    forecast: Forecast
    unexplained_share: float
    findings: list[Finding]
    machines: list[Machine]  # The first to run out comes first.
    floor_bytes_per_second: float
    job: Job
    notes: list[str]
    alarms: list[Alarm]
    versions: dict[str, str]
    pauses: Pauses
    healed: list[Healed]
    death: Death | None = None
    peak: Peak | None = None
    holders: list[MemoryShare] = []
    finish: Finish | None = None
    devices: list[Device] = []
    kernels: list[Kernel] = []
    footprint: Footprint | None = None

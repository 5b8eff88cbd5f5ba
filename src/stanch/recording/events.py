"""The events of a recording. Times are seconds since the job started; sizes are bytes.

Released recordings must keep opening: add fields with defaults, and never change the
meaning of one without raising FORMAT_VERSION. A field or an event that is renamed keeps its
stored `name` or `tag`.
"""

from typing import Annotated, Literal

from msgspec import Meta, Struct, field

Cure = Literal["collect", "trim"]
AlarmKind = Literal["leak", "too_large", "growing", "running_out", "over_limit", "death"]
Purpose = Literal["weights", "gradients", "optimizer state", "saved activations"]
Outcome = Literal["granted", "refused", "tight"]
Seconds = Annotated[float, Meta(ge=-1e10, le=1e10)]  # any other, or NaN, is damage
SiteBytes = dict[int, int]
SCATTERED = 0  # in a reading, the site of everything too small to record by itself
MOST_GRAPH_NODES = 300_000  # from here up, HolderNode.graph_nodes is a lower bound
NOT_STARTED_BY_STANCH = "stanch did not start it"  # a value of Process.blind
CELL = "Cell In"  # begins the last part of Place.file, for a cell of a notebook
KUBELET = "kubelet"  # a value of Limit.source
ALLOWED_SHARE = " fraction"  # follows a device's name in Limit.source
# Alarms that the first release recorded have no kind, but each begins with one of these words.
_KINDS_IN_FIRST_RELEASE: dict[str, AlarmKind] = {
    "LEAK": "leak",
    "TOO": "too_large",
    "GROWING": "growing",
}


class Record(Struct, omit_defaults=True):
    pass


class Place(Struct, frozen=True):
    file: str
    line: int
    function: str = ""


def short_place(file: str, line: int) -> str:
    name = file.rpartition("/")[2]
    return f"{name}, line {line}" if name.startswith(f"{CELL}[") else f"{name}:{line}"


class Start(Record, tag=True):
    host: str
    program: str
    unix_time: Seconds
    stanch_version: str
    ray_node: str | None = None  # set if this part was watched from another machine's run
    system: dict[str, str] = {}  # versions of Linux and glibc
    doctor: tuple[int, int] | None = None  # its `pid_space`, and its pid there


class Process(Record, tag=True):
    """One program image: an exec makes a new one. A later event replaces an earlier."""

    id: int
    pid: int
    name: str
    main: bool
    started: Seconds
    parent: int | None = None
    forked: bool = False
    descriptor_limit: int | None = None
    thread_limit: int | None = None
    blind: str | None = None  # why it is seen from outside only
    rank: int | None = None
    task_events_limit: int | None = None  # of Ray's gcs_server
    address_limit: int | None = None  # RLIMIT_AS
    data_limit: int | None = None  # RLIMIT_DATA
    earlier_seconds: Seconds | None = None  # its age at `started`, if stanch attached to it
    is_kernel: bool = False


class CellRun(Record, tag=True):
    """A kernel has begun to run a cell."""

    time: Seconds
    process: int
    number: int


class Site(Record, tag=True):
    """Where memory is allocated."""

    id: int
    stack: list[Place]  # innermost first
    in_user_code: bool = False
    library: str = ""
    native_thread: bool = False  # if so, the stack is only a hint
    purpose: Purpose | None = None  # of a device's memory


class NativeFrame(Struct, frozen=True):
    function: str  # or else its offset in the library, like 0x1a2b0
    library: str


class NativeStack(Record):
    frames: list[NativeFrame]  # innermost first
    weight: int


class NativeStacks(Record, tag=True):
    """Of the samples that last, at a site that grows. A later event replaces an earlier."""

    site: int
    stacks: list[NativeStack]
    versions: dict[str, str] = {}  # of the packages on them, by the names that pip knows


class SourceLine(Record, tag=True):
    file: str
    line: int
    text: str
    release: str = ""  # the name and version of the installed package that has the file


class Usage(Record):
    """One process at one moment."""

    anonymous: int  # resident or swapped, whether or not shared with a fork
    share: int  # its proportional share of that
    shared_resident: int = 0
    threads: int = 1
    descriptors: int = 0
    imports: int = 0  # sampled bytes that imports allocated
    sites: dict[int, tuple[int, int]] = {}  # live bytes, and their standard error
    thread_site: int | None = None  # where it lately started most threads
    process_site: int | None = None
    resident: int = 0  # RSS, as `top` shows it
    heap: int = 0  # the size of malloc's main heap, where there are no samples
    address_space: int = 0  # this and the next only where they have a limit
    data: int = 0
    reserved: int = 0  # by its allocator on a device

    @property
    def cached(self) -> int:
        return max(0, self.reserved - self.share)

    @property
    def outside_allocator(self) -> int:
        return max(0, self.resident - max(self.reserved, self.share))


class Limit(Record):
    size: int
    room: int  # how much more the job can take
    source: str  # see Forecast.limit_source in docs/json.md
    group: int = 0  # tells one cgroup from another on the same machine


class ObjectStore(Record):
    held: int
    capacity: int


class SharedMemory(Record):
    held: int = 0
    capacity: int = 0
    segments: int = 0
    unmapped: int = 0
    creator: int | None = None  # the process and site behind most of it
    site: int | None = None
    store: ObjectStore | None = None  # Ray's, which is part of `held`


class Reading(Record, tag=True):
    """All of the job's processes on one machine at one moment, as /proc and samples show them."""

    time: Seconds
    processes: dict[int, Usage]
    shared: SharedMemory
    limit: Limit
    exact: bool = True  # False where shares were carried forward
    shared_space: Limit | None = None  # of /dev/shm
    of_others: int = 0  # what other programs hold of a device

    @property
    def held(self) -> int:
        return self.shared.held + sum(usage.share for usage in self.processes.values())


class PeakReading(Record, tag="Summit"):
    """A high point of held memory between two readings."""

    time: Seconds
    held: int
    processes: dict[int, Usage]  # those that noticed it, with their heaviest sites


class Request(Record, tag=True):
    """Memory that a process asked for. A later one replaces an earlier of the same outcome.

    "granted" is its last on the way to a record. "tight" is a mapping of /dev/shm when little
    of that was left.
    """

    time: Seconds
    process: int
    outcome: Outcome
    size: int
    site: int | None
    usage: Usage  # before it
    address_limit: int | None = None
    data_limit: int | None = None
    shared_space: Limit | None = None  # if it asked /dev/shm
    is_survived: bool = False
    # Bytes of saved activations on a device:
    since_backward: int = 0  # made since the last backward pass
    without_backward: int = 0  # of those, by code that has never led to one
    of_refused_pass: int = 0  # from before an earlier refusal


class Ending(Record, tag=True):
    """A process failed, or was killed."""

    time: Seconds
    process: int
    exit_code: int | None  # negative for a signal
    reached: int | None = None  # what it held at the last, if that was a record
    at_most: int | None = None
    killed_at: Limit | None = None  # set if the kernel counted a kill for lack of memory
    shared_space: Limit | None = None


class Ceiling(Record):
    """A limit on a holder, and how far toward it the holder has come, in the same unit."""

    level: float
    limit: float
    rule: str  # the setting's name, "code" for a test, or "loop"
    place: Place | None = None


class Episode(Record):
    """An unfinished episode that a library keeps."""

    steps: int
    environment: list[Place] = []  # the user's lines that could end it


class Narrower(Record):
    """A smaller type that some numbers could have."""

    dtype: str
    to: str
    saved_share: float


class HolderNode(Record):
    """The objects at one step of a holder path."""

    key: int  # the same in every snapshot of a process
    parent: int | None
    label: str
    type: str
    instances: int = 1
    sites: SiteBytes = {}  # without descendants, as are the next two
    oldest: Seconds | None = None  # when its oldest sample was made
    untouched: int = 0  # bytes that are allocated, but were never written
    graph_nodes: int = 0  # with descendants, as are the next two
    # Bytes of buffers that its views keep alive, but do not show.
    hidden_by_views: int = field(default=0, name="pinned")
    files: int = 0
    object_refs: int = 0  # of Ray, with descendants
    length: int | None = None
    filled: int | None = None  # slots that hold more than a placeholder
    item_bytes: int = 0  # weighed directly; a lower bound
    chain: bool = False  # its objects each refer to the one before
    queue: bool = False
    orphan: bool = False  # a root that only native code refers to
    ceiling: Ceiling | None = None  # that it enforces itself
    setting: str | None = None  # of a library, that gave a preallocated array its size
    guards: list[Ceiling] = []  # limits in the code, which may or may not be enforced
    unread_guard: Place | None = None  # one whose test could not be evaluated
    episode_end: Place | None = None  # a test of `done`, under which it is emptied
    episode: Episode | None = None
    keeps: list[Place] = []  # the lines that store into it
    library_keeps: list[Place] = []  # the same, outside the user's code
    narrower: Narrower | None = None
    all_bytes: int = 0  # without descendants; weighed, with what is older than the sampler
    address: int = 0  # of its object, if it has only one


class Counter(Record):
    """A figure that a library keeps itself. `id` tells its object, and `key` is its node's."""

    kind: str  # "traces", "programs", "operations" or "pool"
    framework: str
    name: str
    id: int
    key: int
    count: int
    arguments: list[str] = []
    by_shape: bool = False
    place: Place | None = None


class Proof(Record):
    """What came back when the copy released the node with this key."""

    key: int
    freed: int
    sites: SiteBytes = {}  # what it freed that the walk had found no owner for
    orphans: dict[int, SiteBytes] = {}  # and what it freed of these nodes
    is_counted: bool = False  # nothing was released, and `freed` is what only it refers to
    share: float = 1  # of its items; `sites` and `orphans` are scaled up to all


class Owner(Record):
    """What came back when the copy destroyed the object at this node, of unowned memory."""

    key: int | None  # None for a cache in a library's native code, which was emptied
    expression: str  # by which the allocating line reaches it, or the name of that cache
    sites: SiteBytes


class Garbage(Record):
    sites: SiteBytes = {}
    types: list[str] = []


class Heap(Record):
    free: int
    trimmed: int


class Snapshot(Record, tag=True):
    """What the probe found in a copy of one process."""

    process: int
    time: Seconds
    pause: Seconds
    nodes: list[HolderNode]
    unowned: SiteBytes
    garbage: Garbage
    collector_on: bool
    # Samples that outlived the objects that they stand for.
    sampling_artifacts: SiteBytes = field(default_factory=dict, name="phantom")
    counters: list[Counter] = []
    proofs: list[Proof] = []
    to_release: list[int] | None = None  # the keys that the probe set out to release
    released_all: bool = False  # if not, some unowned bytes may have a holder
    heap: Heap | None = None
    blocks: int = 0  # live in Python's small-object allocator, after a collection
    steps: dict[str, int] = {}  # the job's own counters, by name
    versions: dict[str, str] = {}  # of the catalogue's packages that are loaded
    user_files: list[str] = []  # of the job's own modules that are loaded
    is_counted: bool = False  # of a device that has no samples: each node is a site of its own
    owners: list[Owner] = []
    untied: SiteBytes = {}  # what came back when autograd's own cycles were broken


class Call(Record):
    """A line across which objects gained a reference for good."""

    place: Place
    type: str
    count: int


class TracedRun(Record, tag="Rehearsal"):
    """What was seen when the job's code ran on in a copy."""

    process: int
    time: Seconds
    line: Place  # that allocates most
    calls: list[Call] = []  # the surest first
    bytes_a_call: int | None = None  # of the first of those, or else of the line
    calls_counted: int = 0
    versions: dict[str, str] = {}  # of the packages that it uses
    failures: dict[str, int] = {}  # as in Inventory


class Held(Record):
    """Memory that goes by one name."""

    role: str | None  # such as "weights"
    path: str | None
    sites: SiteBytes = {}
    opaque: int = 0  # more bytes, of arrays whose memory has no owner among the samples
    graph_nodes: int = 0
    is_orphan: bool = False
    all_bytes: int = 0  # as in HolderNode


class Progress(Record):
    """A loop that the main thread is in."""

    name: str
    done: float
    total: float | None


class Inventory(Record, tag=True):
    """What a snapshot shows of the whole process. A large one gets this though nothing grows."""

    process: int
    time: Seconds
    held: list[Held] = []
    unowned: SiteBytes = {}
    free: int = 0  # in malloc's heap
    progress: list[Progress] = []  # outermost first
    failures: dict[str, int] = {}  # how often the probe survived each exception, by type and place


class Note(Record, tag=True):
    """A loss of sight."""

    time: Seconds
    text: str
    process: int | None = None  # set if it is about that one's snapshots
    remedy: str = ""


class Gap(Record, tag=True):
    """A time in which the job, or a part of it, was not watched."""

    time: Seconds
    until: Seconds | None  # None if it lasted to the end
    reason: str


class Alarm(Record, tag=True):
    """A warning that was given while the job ran."""

    time: Seconds
    text: str
    kind: AlarmKind | None = None

    def __post_init__(self) -> None:
        self.kind = self.kind or _KINDS_IN_FIRST_RELEASE.get(self.text.partition(" ")[0])


class Pauses(Record, tag=True):
    """For how long snapshots have stopped the job so far. A later event replaces an earlier."""

    count: int = 0
    seconds: Seconds = 0
    longest: Seconds = 0


class Footprint(Record, tag=True):
    """The most memory that stanch has taken on this machine. A later event replaces an earlier."""

    doctor: int  # its RSS
    copy: int  # what any one snapshot added


class Healing(Record, tag=True):
    """The totals of one cure in one process. A later event replaces an earlier."""

    process: int
    cure: Cure
    times: int
    saved: int
    paused: Seconds


class Restart(Record, tag=True):
    """The moment when an attempt was told to save and end, once the next has begun."""

    time: Seconds


class End(Record, tag=True):
    time: Seconds
    exit_code: int | None  # negative for a signal; None if stanch did not start the job
    timed_out: bool = False
    lost: bool = False  # a Ray node that died, or could no longer be reached
    told_at: Seconds | None = None  # when a signal or --for last told it to end


Measurement = Reading | PeakReading | Request | Snapshot | Inventory


class OnDevice(Record, tag=True):
    """An event that is about an accelerator's memory. docs/recording-format.md has its sizes."""

    pool: str
    event: Measurement


Event = (
    Start
    | Process
    | CellRun
    | Site
    | NativeStacks
    | TracedRun
    | SourceLine
    | Reading
    | PeakReading
    | Request
    | Ending
    | Snapshot
    | Inventory
    | Note
    | Gap
    | Alarm
    | Pauses
    | Footprint
    | Healing
    | Restart
    | End
    | OnDevice
)

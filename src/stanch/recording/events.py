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
Seconds = Annotated[float, Meta(ge=-1e10, le=1e10)]  # Any other value, or NaN, means damage.
SiteBytes = dict[int, int]
SCATTERED = 0  # In a reading, this site sums all the sites that are too small to record.
MOST_GRAPH_NODES = 300_000  # From this count up, HolderNode.graph_nodes is only a lower bound.
NOT_STARTED_BY_STANCH = "stanch did not start it"  # This is a value of Process.blind.
CELL = "Cell In"  # For a notebook's cell, the last part of Place.file begins with this text.
KUBELET = "kubelet"  # This is a value of Limit.source.
ALLOWED_SHARE = " fraction"  # In Limit.source, this suffix marks the job's fraction of a device.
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
    ray_node: str | None = None  # This is set if another machine's run watched this part.
    system: dict[str, str] = {}  # the versions of Linux and glibc
    doctor: tuple[int, int] | None = None  # the doctor's `pid_space` and its pid in that space


class Process(Record, tag=True):
    """A process running one program: an exec makes a new one. A later event replaces an earlier."""

    id: int
    pid: int
    name: str
    main: bool
    started: Seconds
    parent: int | None = None
    forked: bool = False
    descriptor_limit: int | None = None
    thread_limit: int | None = None
    blind: str | None = None  # This is the reason, if the process is seen from outside only.
    rank: int | None = None
    task_events_limit: int | None = None  # This is set for Ray's gcs_server.
    address_limit: int | None = None  # RLIMIT_AS
    data_limit: int | None = None  # RLIMIT_DATA
    earlier_seconds: Seconds | None = None  # If stanch attached, this is the age at `started`.
    is_kernel: bool = False


class CellRun(Record, tag=True):
    """A kernel has begun to run a cell."""

    time: Seconds
    process: int
    number: int


class Site(Record, tag=True):
    """A stack of lines at which memory is allocated."""

    id: int
    stack: list[Place]  # innermost first
    in_user_code: bool = False
    library: str = ""
    native_thread: bool = False  # For a native thread, the stack is only a hint.
    purpose: Purpose | None = None  # This is set only for a device's memory.


class NativeFrame(Struct, frozen=True):
    function: str  # Without a symbol, this is the offset in the library, like 0x1a2b0.
    library: str


class NativeStack(Record):
    frames: list[NativeFrame]  # innermost first
    weight: int


class NativeStacks(Record, tag=True):
    """The native stacks of a growing site's lasting samples. A later event replaces an earlier."""

    site: int
    stacks: list[NativeStack]
    versions: dict[str, str] = {}  # The keys are the pip names of the packages on the stacks.


class SourceLine(Record, tag=True):
    file: str
    line: int
    text: str
    release: str = ""  # This is the name and version of the installed package that has the file.


class Usage(Record):
    """The memory and other resources that one process uses at one moment."""

    anonymous: int  # This counts resident and swapped pages in full, even if a fork shares them.
    share: int  # This is the process's proportional share of `anonymous`.
    shared_resident: int = 0
    threads: int = 1
    descriptors: int = 0
    imports: int = 0  # sampled bytes that imports allocated
    sites: dict[int, tuple[int, int]] = {}  # Each site has its live bytes and their standard error.
    thread_site: int | None = None  # This site has lately started the most threads.
    process_site: int | None = None
    resident: int = 0  # RSS, as `top` shows it
    heap: int = 0  # This is the size of malloc's main heap, for a process that has no samples.
    address_space: int = 0  # This field and `data` are set only if they have a limit.
    data: int = 0
    reserved: int = 0  # This is what the process's allocator has reserved on a device.
    running: list[int] = []  # These sites have allocated since the reading before.

    @property
    def cached(self) -> int:
        return max(0, self.reserved - self.share)

    @property
    def outside_allocator(self) -> int:
        return max(0, self.resident - max(self.reserved, self.share))


class Limit(Record):
    size: int
    room: int  # The job can take this many more bytes.
    source: str  # See Forecast.limit_source in docs/json.md.
    group: int = 0  # This number tells one cgroup from another on the same machine.


class ObjectStore(Record):
    held: int
    capacity: int


class SharedMemory(Record):
    held: int = 0
    capacity: int = 0
    segments: int = 0
    unmapped: int = 0
    creator: int | None = None  # `creator` and `site` name the process and site that made the most.
    site: int | None = None
    store: ObjectStore | None = None  # Ray's object store is included in `held`.


class Reading(Record, tag=True):
    """All of the job's processes on one machine at one moment, as /proc and samples show them."""

    time: Seconds
    processes: dict[int, Usage]
    shared: SharedMemory
    limit: Limit
    exact: bool = True  # This is False if the shares were carried forward from an earlier reading.
    shared_space: Limit | None = None  # the size and free room of /dev/shm
    of_others: int = 0  # Other programs hold this many bytes of the device.

    @property
    def held(self) -> int:
        return self.shared.held + sum(usage.share for usage in self.processes.values())


class PeakReading(Record, tag="Summit"):
    """A high point of held memory between two readings."""

    time: Seconds
    held: int
    processes: dict[int, Usage]  # These are the processes that noticed, with their heaviest sites.


class Request(Record, tag=True):
    """A process's request for memory. A later event replaces an earlier of the same outcome.

    "granted" is the process's last request on the way to its highest size so far. "tight" is a
    mapping of /dev/shm that was made when little room was left there.
    """

    time: Seconds
    process: int
    outcome: Outcome
    size: int
    site: int | None
    usage: Usage  # This is the usage just before the request.
    address_limit: int | None = None
    data_limit: int | None = None
    shared_space: Limit | None = None  # This is set for a request to /dev/shm.
    is_survived: bool = False
    # The next three fields count bytes of saved activations on a device.
    since_backward: int = 0  # These were made since the last backward pass.
    without_backward: int = 0  # This part of them is from code that has never led to such a pass.
    of_refused_pass: int = 0  # These were made before an earlier refusal.


class Ending(Record, tag=True):
    """A process failed, or was killed."""

    time: Seconds
    process: int
    exit_code: int | None  # negative for a signal
    reached: int | None = None  # The process held this much at its end, if that was a new high.
    at_most: int | None = None
    killed_at: Limit | None = None  # This is set if the kernel counted an out-of-memory kill.
    shared_space: Limit | None = None


class Ceiling(Record):
    """A limit on a holder, and how far toward it the holder has come, in the same unit."""

    level: float
    limit: float
    rule: str  # This is a setting's name, "code" for a test, "loop", "source" or "keys".
    place: Place | None = None


class Doubt(Record):
    """A sign in the code that a holder may have a ceiling, though none could be read."""

    kind: str  # "outer", "reset", "keys" or "source"
    place: Place | None = None


class Episode(Record):
    """An unfinished episode that a library keeps."""

    steps: int
    environment: list[Place] = []  # These lines of the user's could end the episode.


class Narrower(Record):
    """A smaller dtype in which an array's numbers could be stored."""

    dtype: str
    to: str
    saved_share: float


class HolderNode(Record):
    """The objects at one step of a holder path."""

    key: int  # The key is the same in every snapshot of a process.
    parent: int | None
    label: str
    type: str
    instances: int = 1
    sites: SiteBytes = {}  # `sites`, `oldest` and `untouched` leave out the node's descendants.
    oldest: Seconds | None = None  # This is the time of the node's oldest sample.
    untouched: int = 0  # These bytes are allocated, but were never written.
    graph_nodes: int = 0  # `graph_nodes`, `hidden_by_views` and `files` include the descendants.
    # The node's views keep this many bytes of their buffers alive without showing them.
    hidden_by_views: int = field(default=0, name="pinned")
    files: int = 0
    object_refs: int = 0  # This counts Ray's ObjectRefs, including those of the descendants.
    length: int | None = None
    filled: int | None = None  # This counts the slots that hold more than a placeholder.
    item_bytes: int = 0  # This size is measured directly, not sampled, and is a lower bound.
    chain: bool = False  # In a chain, each object refers to the one before it.
    queue: bool = False
    orphan: bool = False  # An orphan is a root that only native code refers to.
    ceiling: Ceiling | None = None  # This is a limit that the object itself enforces.
    setting: str | None = None  # This library setting gave a preallocated array its size.
    guards: list[Ceiling] = []  # These limits are in the code, and may or may not be enforced.
    unread_guard: Place | None = None  # This guard's test could not be evaluated.
    doubt: Doubt | None = None
    episode_end: Place | None = None  # The holder is emptied under this test of `done`.
    episode: Episode | None = None
    keeps: list[Place] = []  # These lines of the user's store into the holder.
    # These lines store into the holder from outside the user's code.
    library_keeps: list[Place] = []
    narrower: Narrower | None = None
    # This measured size includes objects older than the sampler, but no descendants.
    all_bytes: int = 0
    address: int = 0  # This is the object's address, if the node has only one object.


class Counter(Record):
    """A count that a library keeps. `id` identifies its object, and `key` that object's node."""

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
    """The memory that was freed when the copy released the node with this key."""

    key: int
    freed: int
    sites: SiteBytes = {}  # The walk had found no owner for these freed bytes.
    orphans: dict[int, SiteBytes] = {}  # These freed bytes belonged to orphan nodes, by key.
    is_counted: bool = False  # If true, nothing was released: `freed` is what only the node keeps.
    # This share of the items was released. `sites` and `orphans` are scaled up to all items.
    share: float = 1


class Owner(Record):
    """The unowned memory that was freed when the copy destroyed the object at this node."""

    key: int | None  # The key is None if a cache in a library's native code was emptied instead.
    expression: str  # This is how the allocating line names the object, or the cache's name.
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
    # These samples outlived the objects that they stand for.
    sampling_artifacts: SiteBytes = field(default_factory=dict, name="phantom")
    counters: list[Counter] = []
    proofs: list[Proof] = []
    to_release: list[int] | None = None  # The probe set out to release the nodes with these keys.
    released_all: bool = False  # If this is False, some unowned bytes may have a holder.
    heap: Heap | None = None
    # This counts the live blocks of Python's small-object allocator after a collection.
    blocks: int = 0
    steps: dict[str, int] = {}  # the job's own counters, by name
    versions: dict[str, str] = {}  # This has the loaded packages that the catalogue knows.
    user_files: list[str] = []  # These are the files of the job's own loaded modules.
    # This is true for a device with no samples, where each node is a site of its own.
    is_counted: bool = False
    owners: list[Owner] = []
    untied: SiteBytes = {}  # These bytes were freed when autograd's own cycles were broken.


class Call(Record):
    """A line of code across which objects gained a reference that they never lost."""

    place: Place
    type: str
    count: int


class TracedRun(Record, tag="Rehearsal"):
    """What the tracer saw while the job's code ran on in a copy."""

    process: int
    time: Seconds
    line: Place  # This line allocates the most.
    calls: list[Call] = []  # The most certain call comes first.
    bytes_a_call: int | None = None  # This is for the first of `calls`, or else for `line`.
    calls_counted: int = 0
    versions: dict[str, str] = {}  # This has the packages that the traced code uses.
    failures: dict[str, int] = {}  # See Inventory.failures.


class Held(Record):
    """The memory that one role or one holder path accounts for in an inventory."""

    role: str | None  # such as "weights"
    path: str | None
    sites: SiteBytes = {}
    # These further bytes are in arrays whose memory has no owner among the samples.
    opaque: int = 0
    graph_nodes: int = 0
    is_orphan: bool = False
    all_bytes: int = 0  # See HolderNode.all_bytes.


class Progress(Record):
    """A loop that the main thread is in."""

    name: str
    done: float
    total: float | None


class Inventory(Record, tag=True):
    """What a snapshot shows of the whole process. A large process gets one even if it is level."""

    process: int
    time: Seconds
    held: list[Held] = []
    unowned: SiteBytes = {}
    free: int = 0  # the free bytes in malloc's heap
    progress: list[Progress] = []  # outermost first
    # This counts the exceptions that the probe survived, by type and place.
    failures: dict[str, int] = {}


class Intent(Record, tag=True):
    """The user's word that a holder is meant to grow. A later event replaces an earlier."""

    holder: str  # This is a name in the holder's path.
    size: int | None = None


class Note(Record, tag=True):
    """A message for the report about something that stanch could not see or do."""

    time: Seconds
    text: str
    process: int | None = None  # This is set if the note is about that process's snapshots.
    remedy: str = ""


class Gap(Record, tag=True):
    """A time in which the job, or a part of it, was not watched."""

    time: Seconds
    until: Seconds | None  # This is None if the gap lasted to the end.
    reason: str


class Alarm(Record, tag=True):
    """A warning that was given while the job ran."""

    time: Seconds
    text: str
    kind: AlarmKind | None = None

    def __post_init__(self) -> None:
        self.kind = self.kind or _KINDS_IN_FIRST_RELEASE.get(self.text.partition(" ")[0])


class Pauses(Record, tag=True):
    """How long snapshots have paused the job so far. A later event replaces an earlier."""

    count: int = 0
    seconds: Seconds = 0
    longest: Seconds = 0


class Footprint(Record, tag=True):
    """The most memory that stanch has taken on this machine. A later event replaces an earlier."""

    doctor: int  # the doctor's RSS
    copy: int  # This is the most that any one snapshot added.


class Healing(Record, tag=True):
    """The totals of one cure in one process. A later event replaces an earlier."""

    process: int
    cure: Cure
    times: int
    saved: int
    paused: Seconds


class Restart(Record, tag=True):
    """The moment when an attempt was told to save and end. It is recorded once the next begins."""

    time: Seconds


class End(Record, tag=True):
    time: Seconds
    exit_code: int | None  # It is negative for a signal, and None if stanch did not start the job.
    timed_out: bool = False
    lost: bool = False  # This is true for a Ray node that died or went out of reach.
    told_at: Seconds | None = None  # At this time, a signal or --for last told the job to end.


Measurement = Reading | PeakReading | Request | Snapshot | Inventory


class OnDevice(Record, tag=True):
    """An event about an accelerator's memory. docs/recording-format.md explains its sizes."""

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
    | Intent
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

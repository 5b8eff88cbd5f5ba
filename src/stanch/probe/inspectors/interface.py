"""What the probe may ask about an object of a library."""

from __future__ import annotations

from types import FrameType
from typing import Any, Callable, NamedTuple, Sequence

from ..records import Ceiling, Narrower, Place, Progress

# For which instances the walk calls `contents`. These are bits of sampler/copy/walk.c, which
# reads an ndarray's base and dtype itself, since a call for each array would be slow.
VISIT_NONE, VISIT_ALL, VISIT_VIEWS_AND_OBJECT_ARRAYS = 0, 1 << 15, 1 << 18
MOST_GRAPH_NODES = 300_000  # that are counted for one object, as in recording/events.py
WEIGHTS, GRADIENTS, OPTIMIZER_STATE = "weights", "gradients", "optimizer state"
DATA_SET, REPLAY_BUFFER = "the data set", "the replay buffer"
# What a notebook keeps unasked. diagnose/leftovers.py has a remedy for each.
OUTPUT_CACHE, LAST_TRACEBACK = "the output cache", "the last error's traceback"
OPEN_FIGURES, OLD_MODEL = "open figures", "an old model, kept by its optimizer"


def names_in(frame: FrameType, package: str, function: str) -> dict[str, Any]:
    """Its locals if it is a call of that function, or else none."""
    home = str(frame.f_globals.get("__name__")).partition(".")[0]
    return dict(frame.f_locals) if (home, frame.f_code.co_name) == (package, function) else {}


class Buffer(NamedTuple):
    """The memory that an object shows all or part of."""

    size: int
    shown: int
    owner: Any = None  # the Python object that it belongs to; or else
    address: int = 0  # where malloc put it


class Pooled(NamedTuple):
    """Bytes that lie in an allocator of a library's own."""

    library: str  # a part of its file's name
    size: int
    address: int = 0  # of some of them, if known, since they may lie in a mapped file instead


class Device(NamedTuple):
    kind: str  # as the library calls it
    number: int


class DeviceBlock(NamedTuple):
    """Memory on an accelerator. It must be found without a call to the driver."""

    device: Device
    size: int
    key: int  # its address, or else the id of its array
    users: int = 1  # the arrays that refer to it, whether or not Python can see them


class DeviceTotals(NamedTuple):
    """What a library's allocator says of itself. 0 is unknown."""

    device: Device
    allocated: int = 0
    reserved: int = 0
    allowed: int = 0
    share_allowed: float = 0  # of the card


class Slots(NamedTuple):
    """References that lie side by side. A list of the objects would write to each."""

    address: int = 0
    length: int = 0


class Layout(NamedTuple):
    """The words by which the walk can tell, with no visit, that a tensor has nothing to show."""

    native: int  # in the object, for its native part
    storage: int  # in that
    graph: int  # likewise; it is NULL if there is neither a graph nor a gradient
    data: int  # in the storage


class Contents(NamedTuple):
    """What an object keeps alive that Python's collector cannot see."""

    referents: list[Any] | None = None
    buffer: Buffer | None = None
    graph_made: int | None = None  # if it has an autograd graph; a later one has a higher number
    pooled: Sequence[Pooled] = ()
    opaque: int = 0  # bytes of host memory that it has, but whose place it does not tell
    on_devices: Sequence[DeviceBlock] = ()
    released: int = 0  # like `opaque`, where a release is left to find them among the samples
    is_knot: bool = False  # it may be in a cycle that runs through native code
    is_object_ref: bool = False  # it keeps an object in Ray's store
    # Referents that only its C struct has. Each is the words to follow, which may be NULL.
    pointers: Sequence[tuple[int, ...]] = ()
    slots: Slots = Slots()


class Leftover(NamedTuple):
    """Names that keep memory without the user having asked for it."""

    role: str
    prefix: str  # goes before each name
    names: dict[str, Any]


class Count(NamedTuple):
    """A figure that a library keeps itself, and that may rise from snapshot to snapshot."""

    kind: str  # "traces", "programs", "operations", "pool" or "steps"
    framework: str
    name: str
    value: int
    arguments: Sequence[str] = ()  # those that differ between traces
    by_shape: bool = False
    place: Place | None = None


class Inspector:
    """Knows one family of types. It overrides `knows`, and whatever else applies.

    It must not import its library. It may read private state: where a method raises, on a
    version that it does not know, that answer is left out and the general diagnosis stands.
    """

    visits = VISIT_NONE
    is_counted = False  # if so, the walk notes every instance, for `count` and `time_limit`
    has_items = False  # if so, what it refers to shows as `[*]` in a holder's path

    def knows(self, kind: type) -> bool:
        return False

    def roots(self) -> dict[str, Any]:
        """The user's objects that only the library refers to, by the names to report."""
        return {}

    def waiting_stacks(self) -> list[list[FrameType]]:
        """Those that it has set aside, each innermost first."""
        return []

    def injected(self) -> dict[str, Any]:
        """Names that it has put among the user's globals."""
        return {}

    def leftovers(self) -> list[Leftover]:
        """They get only what none of the user's own names leads to."""
        return []

    def native_caches(self) -> dict[str, Callable[[], object]]:
        """How to empty each cache that it keeps in native code, by a name for the user."""
        return {}

    def contents(self, item: Any) -> Contents:
        return Contents()

    def native_bytes(self, item: Any) -> int:
        """Host memory that nothing else keeps, and that `sys.getsizeof` leaves out."""
        return 0

    def graph_size(self, item: Any, seen: dict[int, Any]) -> int:
        """`seen` has the nodes that were counted for other objects, by id, and gains its own."""
        return 0

    def device_totals(self, devices: set[Device]) -> list[DeviceTotals]:
        """`devices` are those on which its arrays were found."""
        return []

    def device_shares(self, devices: set[Device]) -> list[DeviceTotals]:
        """The same, for what may take a call to the driver. It is asked last."""
        return []

    def layout(self, item: Any, words: Sequence[int]) -> Layout | None:
        """Of its type, if this instance bears it out. `words` are those of `Samples`."""
        return None

    def slots(self, item: Any) -> Slots:
        """Where it keeps its items, if it has any."""
        return Slots()

    def role(self, item: Any, owner: Any) -> str | None:
        """What the user would call the memory in it. `owner` is the object that led to it."""
        return None

    def narrower(self, item: Any) -> Narrower | None:
        """A smaller type that its numbers could have."""
        return None

    def progress(self, frame: FrameType) -> list[Progress]:
        """The loops that this frame of a library is in, outermost first. It is asked of all."""
        return []

    def count(self, item: Any) -> Count | None:
        return None

    def capacity(self, item: Any) -> Ceiling | None:
        """A limit that it enforces on the containers inside it."""
        return None

    def time_limit(self, item: Any) -> Ceiling | None:
        """A limit that it enforces on the steps of an episode."""
        return None

    def episode(self, item: Any, path: str, frames: list[FrameType]) -> tuple[int, Any] | None:
        """The steps and the horizon of an unfinished episode that it keeps at this holder path."""
        return None

    def release(self, item: Any) -> bool:
        """Make it let go of what it keeps. If this returns False, its owner lets go of it."""
        return False

    def untie(self, item: Any) -> None:
        """Break the cycle of a knot."""

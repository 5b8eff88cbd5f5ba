"""What the probe may ask about an object of a library."""

from __future__ import annotations

from types import FrameType
from typing import Any, Callable, NamedTuple, Sequence

from ..records import Ceiling, Narrower, Place, Progress

# These say for which instances the walk calls `contents`. They are bits of sampler/copy/walk.c,
# which reads an ndarray's base and dtype itself, since a call for each array would be slow.
VISIT_NONE, VISIT_ALL, VISIT_VIEWS_AND_OBJECT_ARRAYS = 0, 1 << 15, 1 << 18
MOST_GRAPH_NODES = 300_000  # No more are counted for one object, as in recording/events.py.
WEIGHTS, GRADIENTS, OPTIMIZER_STATE = "weights", "gradients", "optimizer state"
DATA_SET, REPLAY_BUFFER = "the data set", "the replay buffer"
# These are the roles of what a notebook keeps unasked. diagnose/leftovers.py has a remedy for each.
OUTPUT_CACHE, LAST_TRACEBACK = "the output cache", "the last error's traceback"
OPEN_FIGURES, OLD_MODEL = "open figures", "an old model, kept by its optimizer"


def names_in(frame: FrameType, package: str, function: str) -> dict[str, Any]:
    """Return the frame's locals if it is a call of the package's function, or else `{}`."""
    home = str(frame.f_globals.get("__name__")).partition(".")[0]
    return dict(frame.f_locals) if (home, frame.f_code.co_name) == (package, function) else {}


class Buffer(NamedTuple):
    """The memory that an object shows all or part of."""

    size: int
    shown: int
    owner: Any = None  # This is the Python object that the memory belongs to, if there is one.
    address: int = 0  # With no owner, this is where malloc put the memory.


class Pooled(NamedTuple):
    """Bytes that lie in an allocator of a library's own."""

    library: str  # This is a part of the name of the library's file.
    size: int
    # The address of some of the bytes, if known, shows whether they lie in a mapped file instead.
    address: int = 0


class Device(NamedTuple):
    kind: str  # as the library calls it
    number: int


class DeviceBlock(NamedTuple):
    """Memory on an accelerator. It must be found without a call to the driver."""

    device: Device
    size: int
    key: int  # This is the block's address, or else the id of its array.
    users: int = 1  # This many arrays refer to the block, whether or not Python can see them.


class DeviceTotals(NamedTuple):
    """What a library's allocator says of itself. A figure of 0 is unknown."""

    device: Device
    allocated: int = 0
    reserved: int = 0
    allowed: int = 0
    share_allowed: float = 0  # This is a share of the card's memory.


class Slots(NamedTuple):
    """References that lie side by side. Making a list of the objects would write to each."""

    address: int = 0
    length: int = 0


class Layout(NamedTuple):
    """The indexes of the words that tell the walk, with no visit, that a tensor can be skipped."""

    native: int  # This word of the Python object points to its native part.
    storage: int  # This word of the native part points to the storage.
    graph: int  # This word of the native part is NULL if there is neither a graph nor a gradient.
    data: int  # This word of the storage points to the data.


class Contents(NamedTuple):
    """What an object keeps alive that Python's collector cannot see."""

    referents: list[Any] | None = None
    buffer: Buffer | None = None
    # This is set if the object has an autograd graph. A later graph has a higher number.
    graph_made: int | None = None
    pooled: Sequence[Pooled] = ()
    opaque: int = 0  # These are bytes of host memory whose address the object does not tell.
    on_devices: Sequence[DeviceBlock] = ()
    # These are like `opaque`, but a release is left to find them among the samples.
    released: int = 0
    in_native_cycle: bool = False  # The object may be in a cycle that runs through native code.
    is_object_ref: bool = False  # The object keeps a value in Ray's store.
    # Only the C struct has these referents. Each is a chain of words to follow, which may be NULL.
    pointers: Sequence[tuple[int, ...]] = ()
    slots: Slots = Slots()


class Leftover(NamedTuple):
    """Names that keep memory without the user having asked for it."""

    role: str
    prefix: str  # This goes before each name.
    names: dict[str, Any]


class Count(NamedTuple):
    """A figure that a library keeps itself, and that may rise from snapshot to snapshot."""

    kind: str  # "traces", "programs", "operations", "pool" or "steps"
    framework: str
    name: str
    value: int
    arguments: Sequence[str] = ()  # These are the arguments that differ between traces.
    by_shape: bool = False
    place: Place | None = None


class Inspector:
    """Knows one family of types. It overrides `knows`, and whatever else applies.

    It must not import its library. It may read private state: where a method raises, on a
    version that it does not know, that answer is left out and the general diagnosis stands.
    """

    visits = VISIT_NONE
    is_counted = False  # If true, the walk notes every instance, for `count` and `time_limit`.
    has_items = False  # If true, an instance's referents show as `[*]` in a holder's path.

    def knows(self, kind: type) -> bool:
        return False

    def roots(self) -> dict[str, Any]:
        """Return the user's objects that only the library refers to, by the names to report."""
        return {}

    def waiting_stacks(self) -> list[list[FrameType]]:
        """Return the stacks of frames that the library has set aside, each innermost first."""
        return []

    def injected(self) -> dict[str, Any]:
        """Return the names that the library has put among the user's globals."""
        return {}

    def leftovers(self) -> list[Leftover]:
        """Return what the library keeps unasked. The user's own names have first claim on it."""
        return []

    def native_caches(self) -> dict[str, Callable[[], object]]:
        """Return a function to empty each of the library's native caches, by a name to report."""
        return {}

    def contents(self, item: Any) -> Contents:
        return Contents()

    def native_bytes(self, item: Any) -> int:
        """Return the host bytes that only the item keeps, and that `sys.getsizeof` leaves out."""
        return 0

    def graph_size(self, item: Any, seen: dict[int, Any]) -> int:
        """Count the item's autograd nodes that are not yet in `seen`, and add them there by id."""
        return 0

    def device_totals(self, devices: set[Device]) -> list[DeviceTotals]:
        """Return the allocator's figures for the devices on which the library has arrays."""
        return []

    def device_shares(self, devices: set[Device]) -> list[DeviceTotals]:
        """Return the figures that may take a call to the driver, and so are asked for last."""
        return []

    def layout(self, item: Any, words: Sequence[int]) -> Layout | None:
        """Return the type's layout, if this instance bears it out. `words` is `Samples.words`."""
        return None

    def slots(self, item: Any) -> Slots:
        """Return where the object keeps its items, if it has any."""
        return Slots()

    def role(self, item: Any, owner: Any) -> str | None:
        """Return what the user would call the item's memory. `owner` is what led to the item."""
        return None

    def narrower(self, item: Any) -> Narrower | None:
        """Return a smaller type that the item's numbers could have."""
        return None

    def progress(self, frame: FrameType) -> list[Progress]:
        """Return the loops that this frame of a library is in, outermost first.

        Every inspector is asked about each such frame.
        """
        return []

    def count(self, item: Any) -> Count | None:
        return None

    def capacity(self, item: Any) -> Ceiling | None:
        """Return the limit that the item enforces on the containers inside it."""
        return None

    def time_limit(self, item: Any) -> Ceiling | None:
        """Return the limit that the item enforces on the steps of an episode."""
        return None

    def episode(self, item: Any, path: str, frames: list[FrameType]) -> tuple[int, Any] | None:
        """Return the steps and horizon of an unfinished episode that the item keeps at `path`."""
        return None

    def release(self, item: Any) -> bool:
        """Make the item let go of what it keeps. Return False to have its owner drop it."""
        return False

    def break_cycles(self, item: Any) -> None:
        """Break the native cycle of an item whose contents have `in_native_cycle` set."""

"""A breadth-first walk of the heap that gives each sample to the first object to own it.

The loop itself is sampler/copy/walk.c. It numbers objects in the order that it reaches
them, and calls back for those that need more than the collector can see.
"""

from __future__ import annotations

import types
import weakref
from functools import partial
from typing import Any, Iterable

from ..failures import Counted
from ..inspectors.interface import Buffer, Contents
from ..origin import name_of, namespace_of
from ..samples import Sample, Samples
from ..timeout import attempt
from . import containers, roots
from .allocators import PooledObject, share_out
from .devices import DeviceBlocks
from .kinds import Kind
from .unfinished import Unfinished
from .value_stacks import edges_up_to
from .weighing import Weighing

ROOT = -1
_SHORTEST_NOTED = 8
_ATOMS = {id(kind) for kind in (str, bytes, int, float, complex)}
_LOOP_TYPES = [types.GeneratorType, types.CoroutineType, types.AsyncGeneratorType]
_LOOPS = set(map(id, _LOOP_TYPES))


class HeapWalk:
    def __init__(
        self, samples: Samples, given: dict[str, Any], on_devices: DeviceBlocks, weighing: Weighing
    ) -> None:
        given["walk_begin"]()
        self.samples = samples
        self.weighing = weighing
        self.root_roles: dict[int, str] = {}  # by id
        # Orphans are held, by id, since some are the probe's own and would die during the walk.
        self.orphans: dict[int, Any] = {}
        self.frames: list[types.FrameType] = []
        self.unfinished = Unfinished(given)
        self.owned: list[tuple[int, Sample]] = []
        self.long_containers: list[int] = []
        self.noted: dict[int, list[int]] = {}  # Instances are listed by the id of their type.
        self.native_cycles: list[
            Any
        ] = []  # These are orphans that a cycle in native code keeps alive.
        self.files: list[int] = []
        self.object_refs: list[int] = []
        self.graph_nodes: dict[int, int] = {}
        self.opaque: dict[int, int] = {}
        self.views: dict[int, list[int]] = {}  # Each buffer has its size and the bytes in view.
        # Each buffer's address maps to the bytes that its widest view shows, and that view's index.
        self.widest: dict[int, tuple[int, int]] = {}
        self._given = given
        self.on_devices = on_devices
        self._kinds: dict[int, Kind] = {}
        # Each entry says whether a tensor is an orphan, when its graph was made, and its index.
        self._graphs: list[tuple[bool, int, int]] = []
        self._namespaces: roots.Roots = []
        self._namespace_ends: list[int] = []  # Each is the index after a namespace's last root.
        self._capped: list[int] = []
        self._methods: list[int] = []
        self._tenants: dict[str, list[PooledObject]] = {}  # by library
        self._in_user_data = True
        self._blocks = {sample.address: sample for sample in samples.live}
        own = [
            given,
            given["frames"],
            given["streams"],
            self,
            vars(self),
            samples,
            vars(samples),
        ]
        self._ignore(
            [
                *own,
                self.native_cycles,
                samples.live,
                *samples.live,
                on_devices,
                weighing,
                *vars(weighing).values(),
            ]
        )

    def item(self, index: int) -> Any:
        return self._given["walk_step"](index)[0]

    def parent(self, index: int) -> int:
        return int(self._given["walk_step"](index)[1])

    def index_of(self, item: object) -> int:
        """Return the object's index in the walk, or ROOT if the walk has not met it."""
        return int(self._given["walk_find"](item))

    def name_of_root(self, index: int) -> str:
        prefix, names = self._namespaces[edges_up_to(self._namespace_ends, index)]
        return prefix + str(self._given["walk_name_in"](names, index))

    def kind_of(self, item: object) -> Kind:
        kind = type(item)
        if id(kind) not in self._kinds:
            self._kinds[id(kind)] = Kind(kind)
        return self._kinds[id(kind)]

    def _ignore(self, items: Iterable[object]) -> None:
        for item in items:
            self._given["walk_see"](item)

    def _new(self, items: Iterable[object]) -> list[Any]:
        return list(filter(self._given["walk_is_new"], items))

    def run(self, threads: dict[int, list[types.FrameType]], thread_locals: list[object]) -> None:
        threads = {**threads, **roots.waiting_stacks()}
        self.frames = roots.all_frames(threads)
        self._ignore(
            [thread_locals, *threads.values(), *self.frames, *roots.user_namespaces(self.frames)]
        )
        for _, module in roots.modules():
            self._ignore([module, namespace_of(module) or self])

        for group in roots.user_roots(self.frames):
            self._walk_from(group)
        for role, prefix, names in roots.leftovers():
            self.root_roles.update(dict.fromkeys(map(id, self._new(names.values())), role))
            self._walk_from([(prefix, names)])
        self._in_user_data = False
        self._walk_from([("sys.", self._given["streams"])])
        for group in roots.library_roots(self.frames):
            self._walk_from(group)
        self._walk_from([("a thread's local storage", {"": item}) for item in thread_locals])
        # Capped containers come last, since an uncapped one is to blame for what the two share.
        self._in_user_data = True
        self._walk_capped()
        self._walk_unreached()
        self._count_graphs()
        for library, tenants in self._tenants.items():
            self.owned += share_out(self.samples, library, tenants)

    def _count_graphs(self) -> None:
        """Count the nodes of each autograd graph.

        The oldest goes first, so that a chain counts for a hidden state and not for its output.
        """
        seen: dict[int, Any] = {}
        for _, _, index in sorted(self._graphs):
            item = self.item(index)
            with Counted():
                size = self.kind_of(item).inspector.graph_size(item, seen)
                self.graph_nodes.update({index: size} if size else {})

    def _walk_from(self, group: roots.Roots) -> None:
        self._given["walk_in_user_data"](self._in_user_data)
        for prefix, names in group:
            self._namespaces.append((prefix, names))
            self._namespace_ends.append(self._given["walk_adopt_roots"](names))
        self._walk_on()

    def _walk_capped(self) -> None:
        while self._capped:
            self._given["walk_in_user_data"](self._in_user_data)
            self._given["walk_enter"](self._plan, self._capped.pop())
            self._walk_on()

    def _walk_on(self) -> None:
        while True:
            self._given["walk_on"](self._plan, self._visit, self._claim)
            if not self._methods:
                return
            # Bound methods wait until here, since a method is a poor name for its object.
            while self._methods:
                self._given["walk_enter"](self._plan, self._methods.pop())

    def _plan(self, first: Any) -> int:
        kind = self.kind_of(first)
        with Counted():
            layout = kind.inspector.layout(first, self.samples.words)
            if layout and not self.on_devices.may_count:  # Counting blocks needs a visit to each.
                self._given["walk_know_layout"](kind.type, *layout)
        return kind.plan()

    def _claim(self, index: int, address: int) -> int:
        sample = self._blocks.get(address)
        if sample is not None and not sample.claimed:
            sample.claimed = True
            self.owned.append((index, sample))
        return 0

    def _visit(self, index: int, item: Any) -> bool:
        """Return whether to go on to what the item refers to."""
        kind = self.kind_of(item)
        if kind.is_method and self._in_user_data:
            self._methods.append(index)
            return False
        if kind.is_user or kind.inspector.is_counted:
            self.noted.setdefault(id(kind.type), []).append(index)
        if kind.is_file:
            self.files.append(index)
        with Counted():
            if kind.measure and self._in_user_data and kind.measure(item) >= _SHORTEST_NOTED:
                self.long_containers.append(index)
            if kind.may_have_capacity and containers.capacity_of(item):
                self._capped.append(index)
                return False
            if kind.type is types.FrameType:
                self._given["walk_adopt"](index, list(roots.locals_of(item).values()))
            elif kind.inspector.visits:
                self._take_in(index, kind.inspector.contents(item))
        return True

    def _take_in(self, index: int, contents: Contents) -> None:
        self.weighing.take_in(index, contents)
        if contents.in_native_cycle and self.orphans:
            self.native_cycles.append(self.item(index))
        if contents.graph_made is not None:
            self._graphs.append((bool(self.orphans), contents.graph_made, index))
        if contents.is_object_ref:
            self.object_refs.append(index)
        if contents.opaque:
            self.opaque[index] = contents.opaque
        if contents.buffer is not None:
            self._note_buffer(index, contents.buffer)
        for block in contents.on_devices:
            inspector = self.kind_of(self.item(index)).inspector
            counted = self.on_devices.take_in(inspector, block)
            if counted is not None:
                self.owned.append((index, counted))
        for library, size, address in contents.pooled:
            tenant = PooledObject(index, size, address, weakref.ref(self.item(index)))
            self._tenants.setdefault(library, []).append(tenant)
        if contents.referents:
            self._given["walk_adopt"](index, contents.referents)
        if contents.slots.length:
            self._given["walk_adopt_slots"](index, *contents.slots)
        for words in contents.pointers:
            address = id(self.item(index))
            for word in words:
                address = address and self.samples.words[address // 8 - 1 + word]
            if address:
                self._given["walk_adopt"](index, [self._given["object_at"](address)])

    def _note_buffer(self, index: int, buffer: Buffer) -> None:
        if buffer.owner is not None:
            # An owner that was reached in another way is in use as a whole.
            if id(buffer.owner) in self.views or self._given["walk_is_new"](buffer.owner):
                self.views.setdefault(id(buffer.owner), [buffer.size, 0])[1] += buffer.shown
        elif buffer.address in self._blocks:
            self._claim(index, buffer.address)
            if buffer.shown > self.widest.get(buffer.address, (0, 0))[0]:
                self.widest[buffer.address] = buffer.shown, index
            # Native code may keep the base of a view alive, but the job cannot see it.
            shown = 0 if self.orphans else buffer.shown
            self.views.setdefault(buffer.address, [buffer.size, 0])[1] += shown

    def _walk_unreached(self) -> None:
        """Walk unfinished results, generators, classes, and what only native code refers to."""
        rest = self._given["walk_unreached"](_LOOP_TYPES)
        results = attempt(partial(self.unfinished.find, self.frames, rest), seconds=3)
        self._walk_from([("", results or {})])
        self._walk_from(
            [("generator ", {f"{g.__name__}()": g}) for g in rest if id(type(g)) in _LOOPS]
        )
        self._walk_capped()
        self._in_user_data = False
        self._walk_from([("class ", {name_of(c): c}) for c in rest if issubclass(type(c), type)])

        self._walk_orphans(self._given["walk_unreached"]([]))
        self._walk_orphans(self._given["walk_unreached"]())  # Only cycles are left by this point.
        self._walk_orphans(self._untracked_orphans())

    def _walk_orphans(self, items: list[Any]) -> None:
        self.orphans.update(zip(map(id, items), items))
        self._given["walk_in_user_data"](self._in_user_data)
        self._given["walk_adopt"](ROOT, items)
        self._walk_on()
        self._walk_capped()

    def _untracked_orphans(self) -> list[Any]:
        """Return the objects in unclaimed samples that begin like a live one of a known type."""
        words, found = self.samples.words, []
        for sample in self.samples.unclaimed():
            if sample.is_small or (
                sample.size > 512 and not sample.untouched and not sample.device
            ):
                count, kind = words[sample.address // 8 - 1], words[sample.address // 8]
                is_known = kind in _ATOMS or (sample.is_small and kind in self._kinds)
                if is_known and 0 < count < 1 << 20:
                    found.append(self._given["object_at"](sample.address))
        return found

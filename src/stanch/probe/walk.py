"""A breadth-first walk of the heap that gives each sample to the first object to own it."""

from __future__ import annotations

import gc
import types
from typing import Any, Iterable

from . import arrays, containers, roots
from .origin import descends_from, is_user_class, module_of, name_of, namespace_of
from .samples import HEADER_SIZES, Sample, Samples

ROOT = -1
SHORTEST_NOTED = 8
_ATOMS = {id(kind) for kind in (str, bytes, int, float, bool, complex, type(None))}
_NO_BUFFERS: tuple[type, ...] = (tuple, type, types.FunctionType, types.MethodType)
_NO_BUFFERS += (types.CodeType, types.BuiltinFunctionType, types.FrameType)
_MOST_WORDS_SCANNED = 14
_LOOPS = (types.GeneratorType, types.CoroutineType, types.AsyncGeneratorType)


class Kind:
    """What the walk needs to know of a type, worked out once."""

    def __init__(self, kind: type) -> None:
        self.type = kind
        self.measure = containers.measure_for(kind)
        self.may_have_capacity = containers.may_have_capacity(kind)
        self.is_array = arrays.is_array(kind)
        self.is_tensor = arrays.is_tensor(kind)
        self.is_frame = kind is types.FrameType
        self.is_class = issubclass(kind, type)
        self.is_user = is_user_class(kind)
        package = module_of(kind).partition(".")[0]
        self.is_noted = self.is_user or package in ("tensorflow", "jaxlib", "gymnasium")
        self.is_special = self.is_array or self.is_tensor or self.is_frame
        self.is_special |= self.is_noted
        self.is_file = descends_from(kind, "_io", "FileIO")
        self.is_file |= descends_from(kind, "_socket", "socket")
        # Words of the object that may point to a buffer of its own.
        words = min(vars(type)["__basicsize__"].__get__(kind) // 8, _MOST_WORDS_SCANNED)
        self.buffer_words: Any = (
            () if issubclass(kind, _NO_BUFFERS) else range(1, words - 1)
        )
        if kind is dict or kind is list:
            self.buffer_words = (3, 4) if kind is dict else (2,)


class HeapWalk:
    def __init__(self, samples: Samples, given: dict[str, Any]) -> None:
        self._survivors = gc.get_objects()
        self.samples = samples
        self.objects: list[Any] = []
        self.parents: list[int] = []
        self.root_names: dict[int, str] = {}
        self.orphans: set[int] = set()
        self.frames: list[types.FrameType] = []
        self.owned: list[tuple[int, Sample]] = []
        self.long_containers: list[int] = []
        self.noted: dict[int, list[int]] = {}  # instances, by the id of their type
        self.files: list[int] = []
        self.graph_nodes: dict[int, int] = {}
        self.views: dict[int, list[int]] = {}  # buffer -> [its size, bytes in view]
        self._object_at = given["object_at"]
        self._kinds: dict[int, Kind] = {}
        self._graph_seen: dict[int, Any] = {}
        self._capped: list[int] = []
        self._in_user_data = True
        self._blocks = {sample.address: sample for sample in samples.live}
        self._headed = {
            sample.address + header: sample
            for header in reversed(HEADER_SIZES)
            for sample in samples.live
            if sample.is_small or sample.size > 512
        }
        self._seen = {
            id(given),
            id(self),
            id(vars(self)),
            id(samples),
            id(self._survivors),
        }
        self._seen.update((id(vars(samples)), id(samples.live), id(given["frames"])))

    def kind_of(self, item: object) -> Kind:
        kind = self._kinds.get(id(type(item)))
        if kind is None:
            kind = self._kinds[id(type(item))] = Kind(type(item))
        return kind

    def run(self, threads: dict[int, types.FrameType], stranded: list[object]) -> None:
        self.frames = roots.all_frames(threads)
        self._seen.update(map(id, self.frames))
        self._seen.add(id(stranded))
        self._seen.update(map(id, roots.user_namespaces(self.frames)))
        for _, module in roots.modules():
            self._seen.update((id(module), id(namespace_of(module))))

        for group in roots.user_roots(self.frames):
            self._walk_from(group)
        self._in_user_data = False
        for group in roots.library_roots(self.frames):
            self._walk_from(group)
        self._walk_from(("a thread's local storage", item) for item in stranded)
        # What a capped container shares with an uncapped one is the latter's doing.
        self._in_user_data = True
        self._walk_capped()
        self._walk_unreached()
        self._graph_seen.clear()

    def _walk_from(
        self, group: Iterable[tuple[str, Any]], orphaned: bool = False
    ) -> None:
        first = len(self.objects)
        for name, item in group:
            if id(item) not in self._seen:
                self._seen.add(id(item))
                self.root_names[len(self.objects)] = name
                if orphaned:
                    self.orphans.add(len(self.objects))
                self.objects.append(item)
                self.parents.append(ROOT)
        self._drain(first)

    def _walk_capped(self) -> None:
        while self._capped:
            index, first = self._capped.pop(), len(self.objects)
            self._adopt(index, gc.get_referents(self.objects[index]))
            self._drain(first)

    def _drain(self, index: int) -> None:
        objects, kinds, words = self.objects, self._kinds, self.samples.words
        blocks, headed, referents = self._blocks, self._headed, gc.get_referents
        while index < len(objects):
            item = objects[index]
            address = id(item)
            kind = kinds.get(id(type(item))) or self.kind_of(item)
            if address in headed:
                self._claim(index, headed[address])
            for word in kind.buffer_words:
                if words[address // 8 + word] in blocks and not self._is_view(
                    item, kind
                ):
                    self._claim(index, blocks[words[address // 8 + word]])
            if kind.measure and self._in_user_data:
                self._note_length(index, kind.measure)
            if kind.is_file:
                self.files.append(index)
            if kind.may_have_capacity and containers.capacity_of(item):
                self._capped.append(index)
            else:
                children = referents(item)
                if kind.is_special:
                    children += self._hidden_children(index, item, kind)
                self._adopt(index, children)
            index += 1

    def _adopt(self, parent: int, children: list[Any]) -> None:
        seen, headed = self._seen, self._headed
        for child in children:
            address = id(child)
            if address in seen or (id(type(child)) in _ATOMS and address not in headed):
                continue
            # A class is walked under its own name, not as some instance's type.
            if not issubclass(type(child), type):
                seen.add(address)
                self.objects.append(child)
                self.parents.append(parent)

    def _claim(self, index: int, sample: Sample) -> None:
        if not sample.claimed:
            sample.claimed = True
            self.owned.append((index, sample))

    def _note_length(self, index: int, measure: containers.Measure) -> None:
        try:
            if measure(self.objects[index]) >= SHORTEST_NOTED:
                self.long_containers.append(index)
        except Exception:
            pass  # a queue that is still being built

    @staticmethod
    def _is_view(item: Any, kind: Kind) -> bool:
        return kind.is_array and arrays.is_view(item)

    def _hidden_children(self, index: int, item: Any, kind: Kind) -> list[Any]:
        if kind.is_noted:
            self.noted.setdefault(id(kind.type), []).append(index)
        try:
            if kind.is_frame:
                return list(roots.locals_of(item).values())
            if kind.is_array:
                return self._array_children(item)
            if kind.is_tensor:
                self._note_tensor(index, item)
        except Exception:
            pass  # sparse, meta and half-built tensors have no storage
        return []

    def _array_children(self, array: Any) -> list[Any]:
        children = arrays.array_children(array)
        if arrays.is_view(array):
            base = children[0]
            if id(base) in self.views or id(base) not in self._seen:
                size = arrays.buffer_bytes(base)
                self.views.setdefault(id(base), [size, 0])[1] += arrays.array_bytes(
                    array
                )
        return children

    def _note_tensor(self, index: int, tensor: Any) -> None:
        if tensor.grad_fn is not None:
            self.graph_nodes[index] = arrays.count_graph_nodes(tensor, self._graph_seen)
        address, size, shown = arrays.tensor_storage(tensor)
        if address in self._blocks:
            self._claim(index, self._blocks[address])
            self.views.setdefault(address, [size, 0])[1] += shown

    def _walk_unreached(self) -> None:
        """Classes, loops under way, and objects that only native code refers to."""
        rest = [item for item in self._survivors if id(item) not in self._seen]
        self._survivors.clear()
        rest = [item for item in rest if type(item) is not Sample]
        classes = [item for item in rest if issubclass(type(item), type)]
        self._walk_from((f"class {name_of(kind)}", kind) for kind in classes)
        loops = [item for item in rest if type(item) in _LOOPS]
        self._walk_from((f"generator {loop.__name__}()", loop) for loop in loops)
        self._walk_capped()

        self._in_user_data = False
        rest = [item for item in rest if id(item) not in self._seen]
        inner = set(map(id, gc.get_referents(*rest)))
        outer = [item for item in rest if id(item) not in inner]
        for group in (outer, rest, None):
            items = self._untracked_orphans() if group is None else group
            self._walk_from(((name_of(type(item)), item) for item in items), True)
            self._walk_capped()

    def _untracked_orphans(self) -> list[Any]:
        """Sampled blocks that begin like a live object of a known type."""
        words, found = self.samples.words, []
        known = set(self._kinds) | _ATOMS
        for sample in self.samples.unclaimed():
            first = sample.address // 8 - 1
            is_object = sample.is_small or (sample.size > 512 and not sample.untouched)
            if is_object and words[first + 1] in known and 0 < words[first] < 1 << 20:
                kind = self._kinds.get(words[first + 1])
                if sample.is_small or kind is None:
                    found.append(self._object_at(sample.address))
        return found

"""What the walk needs to know of a type, worked out once."""

from __future__ import annotations

import types

from ..inspectors import inspector_for
from ..inspectors.interface import VISIT_ALL
from ..origin import ancestry, class_namespace, descends_from, is_user_class, module_of
from . import containers

# These are the bits of a plan; see sampler/copy/walk.c.
_HAS_SIZEOF, _VISIT_IN_USER_DATA, _VISIT_FIRST, _VISIT_LONG = 1, 2, 1 << 16, 1 << 17
_MOST_WORDS_SCANNED = 14
_WITH_SAFE_SIZEOF = ("builtins", "collections", "array", "_io")
_NO_BUFFERS: tuple[type, ...] = (tuple, type, types.FunctionType, types.MethodType, types.CodeType)
_NO_BUFFERS += (types.BuiltinFunctionType, types.FrameType)


class Kind:
    """The facts about one type. `measure` gives the length of an instance, if it is a container."""

    def __init__(self, kind: type) -> None:
        self.type = kind
        self.measure = containers.measure_for(kind)
        self.may_have_capacity = containers.may_have_capacity(kind)
        self.inspector = inspector_for(kind)
        self.is_method = kind is types.MethodType or kind is types.BuiltinMethodType
        self.is_user = is_user_class(kind)
        self.is_file = descends_from(kind, "_io", "FileIO") or descends_from(
            kind, "_socket", "socket"
        )

    def _buffer_words(self) -> range:
        if self.type is list or self.type is dict:
            return range(3, 4) if self.type is list else range(4, 6)
        size = (
            0
            if issubclass(self.type, _NO_BUFFERS)
            else vars(type)["__basicsize__"].__get__(self.type)
        )
        return range(2, min(size // 8, _MOST_WORDS_SCANNED))

    def _tells_its_size(self) -> bool:
        """Return whether `__sizeof__` is a built-in container's. Any other might do anything."""
        owner = next((b for b in ancestry(self.type) if "__sizeof__" in class_namespace(b)), object)
        return owner is not object and module_of(owner) in _WITH_SAFE_SIZEOF

    def plan(self) -> int:
        """Return the bits that tell walk.c which words may point to a buffer, and when to visit."""
        plan = sum(1 << word for word in self._buffer_words())
        if self._tells_its_size():
            plan |= _HAS_SIZEOF
        if self.is_file or self.inspector.is_counted or self.may_have_capacity:
            plan |= VISIT_ALL
        if self.type is types.FrameType:
            plan |= VISIT_ALL
        if self.is_method:
            plan |= _VISIT_IN_USER_DATA
        if self.is_user:
            plan |= _VISIT_FIRST
        if self.measure is not None and not self.may_have_capacity:
            plan |= _VISIT_LONG
        return plan | self.inspector.visits

"""What the walk needs to know of a type, worked out once."""

from __future__ import annotations

import types

from . import arrays, containers
from .origin import descends_from, is_user_class

# The bits of a plan; see sampler/copy_walk.c.
_VISIT_ALL, _VISIT_FIRST, _VISIT_LONG, _VISIT_VIEWS = (1 << bit for bit in range(16, 20))
_MOST_WORDS_SCANNED = 14
_NO_BUFFERS: tuple[type, ...] = (tuple, type, types.FunctionType, types.MethodType, types.CodeType)
_NO_BUFFERS += (types.BuiltinFunctionType, types.FrameType)


class Kind:
    def __init__(self, kind: type) -> None:
        self.type = kind
        self.measure = containers.measure_for(kind)
        self.may_have_capacity = containers.may_have_capacity(kind)
        self.is_array = arrays.is_array(kind)
        self.is_tensor = arrays.is_tensor(kind)
        self.is_user = is_user_class(kind)
        self.is_file = descends_from(kind, "_io", "FileIO") or descends_from(
            kind, "_socket", "socket"
        )
        self.is_counter = (
            descends_from(kind, "tensorflow", "Function", "Graph")
            or descends_from(kind, "jaxlib", "PjitFunction")
            or descends_from(kind, "gymnasium", "TimeLimit")
            or descends_from(kind, "stable_baselines3", "BaseAlgorithm")
            or descends_from(kind, "concurrent", "ThreadPoolExecutor")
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

    def plan(self) -> int:
        plan = sum(1 << word for word in self._buffer_words())
        if self.is_tensor or self.is_file or self.is_counter or self.may_have_capacity:
            plan |= _VISIT_ALL
        if self.type is types.FrameType:
            plan |= _VISIT_ALL
        if self.is_user:
            plan |= _VISIT_FIRST
        if self.measure is not None and not self.may_have_capacity:
            plan |= _VISIT_LONG
        return plan | _VISIT_VIEWS if self.is_array else plan

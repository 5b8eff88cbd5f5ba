"""Names one step of a holder path as the user would write it."""

from __future__ import annotations

import types
from typing import Any

from ..heap.roots import locals_of
from ..heap.walk import HeapWalk
from ..origin import ancestry, class_namespace, namespace_of
from .privacy import is_attribute_in_code, is_in_code

ANY_ITEM = "[*]"
_MOST_NAMED_KEYS = 24
_SAFE_GETTERS = ("__traceback__", "__context__", "__cause__", "args", "tb_next", "base")
_FRAME_ATTRIBUTES: dict[type, str] = {
    types.GeneratorType: "gi_frame",
    types.CoroutineType: "cr_frame",
    types.AsyncGeneratorType: "ag_frame",
}


def frame_of(item: Any) -> types.FrameType | None:
    if type(item) is types.FrameType:
        return item
    if type(type(item)) is type and type(item) in _FRAME_ATTRIBUTES:
        return getattr(item, _FRAME_ATTRIBUTES[type(item)])  # type: ignore[no-any-return]
    return None


def bound_names(function: types.FunctionType) -> dict[str, tuple[str, Any]]:
    """Map each of a function's closure variables and defaults to its kind and its value."""
    code, found = function.__code__, {}
    for name, cell in zip(code.co_freevars, function.__closure__ or ()):
        try:
            found[name] = ("closure", cell.cell_contents)
        except ValueError:
            continue
    positional = reversed(code.co_varnames[: code.co_argcount])
    defaults = dict(zip(positional, reversed(function.__defaults__ or ())))
    for name, value in {**defaults, **(function.__kwdefaults__ or {})}.items():
        found[name] = ("default", value)
    return found


def _attributes(item: Any) -> dict[int, str]:
    found = {}
    for base in ancestry(type(item)):
        for name, getter in class_namespace(base).items():
            kind = type(getter)
            safe = kind is types.GetSetDescriptorType and name in _SAFE_GETTERS
            if kind is types.MemberDescriptorType or safe:
                try:
                    found[id(getter.__get__(item))] = f".{name}"
                except (AttributeError, TypeError, ValueError):  # The slot or the cell is empty.
                    continue
    is_class = issubclass(type(item), type)
    names = class_namespace(item) if is_class else namespace_of(item)
    for name, value in list(names.items()):
        if is_attribute_in_code(name, type(item)):
            found[id(value)] = f".{name}"
    return found


def _named_children(item: Any) -> dict[int, str]:
    if type(item) is dict:
        if len(item) > _MOST_NAMED_KEYS:
            return {}
        # Other keys are the user's data, which stays out of the recording.
        names = [key for key in item if is_in_code(key) and key.isidentifier()]
        return {id(item[key]): f"[{key!r}]" for key in names}
    found = _attributes(item)
    frame = frame_of(item)
    if frame is not None:
        function = frame.f_code.co_name
        for name, value in locals_of(frame).items():
            found[id(value)] = f" -> {function}() local {name}"
    if type(item) is types.FunctionType:
        for name, (which, value) in bound_names(item).items():
            found[id(value)] = f" -> {which} {name}"
    return found


class Labeller:
    def __init__(self, walk: HeapWalk) -> None:
        self._walk = walk
        self._names: dict[int, dict[int, str]] = {}

    def label(self, owner: Any, child: Any) -> str | None:
        """Return a child's label, or None for what the user never sees, like an instance's dict."""
        is_container = self._walk.kind_of(owner).measure is not None
        if type(owner) is list or type(owner) is tuple:
            return ANY_ITEM
        if id(owner) not in self._names:
            self._names[id(owner)] = _named_children(owner)
        name = self._names[id(owner)].get(id(child))
        if name is not None and name not in (".__closure__", ".gi_frame", ".cr_frame"):
            return name
        if child is namespace_of(owner):
            return None
        if is_container or self._walk.kind_of(owner).inspector.has_items:
            return ANY_ITEM
        plumbing = type(child) is dict or type(child) is tuple
        keeps_names = issubclass(type(owner), (type, types.FunctionType))
        if frame_of(owner) is not None or (plumbing and keeps_names):
            return None
        return None if type(child).__name__ == "cell" else ""

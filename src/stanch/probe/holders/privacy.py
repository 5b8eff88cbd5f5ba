"""Tells a name that the job's code has from one that is its data, and must stay in the job."""

from __future__ import annotations

import contextlib
import os
import re
import sys
from functools import lru_cache
from types import FunctionType

from ..heap.roots import user_files
from ..origin import ancestry, class_namespace


@lru_cache(maxsize=None)
def _given() -> frozenset[str]:
    """The values of its environment and its arguments."""
    values: list[str] = []
    with contextlib.suppress(Exception):  # the job may have replaced either
        values += os.environ.values()
        values += [re.sub(r"^-[^=]*", "", word) for word in sys.argv[1:]]
    return frozenset(part for value in values for part in re.split("[=,]", value))


@lru_cache(maxsize=None)
def _written() -> frozenset[str]:
    words: set[str] = set()
    for path in user_files():
        with contextlib.suppress(OSError), open(path, "rb") as file:
            words.update(re.findall(r"\w+", file.read().decode(errors="replace")))
    return frozenset(words)


@lru_cache(maxsize=None)
def _is_in_code(text: str) -> bool:
    """Python interns the names and the name-like strings of all code, and little else.

    Asking interns it, so the first answer is kept. `setattr` and pathlib intern too.
    """
    twin = f"{text} "[:-1]
    is_interned = sys.intern(twin) is not twin or len(text) == 1
    return is_interned and (text not in _given() or text in _written())


def is_in_code(key: object) -> bool:
    return type(key) is str and _is_in_code(key)


def is_attribute_in_code(name: object, kind: type) -> bool:
    """A library's `self.model` stays, though the job has the argument `model`."""
    if is_in_code(name):
        return True
    if type(name) is not str or name not in _given():
        return False
    members = (member for base in ancestry(kind) for member in class_namespace(base).values())
    return any(type(each) is FunctionType and name in each.__code__.co_names for each in members)

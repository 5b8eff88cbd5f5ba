"""Tells a name that the job's code has from one that is its data, and must stay in the job."""

from __future__ import annotations

import contextlib
import os
import re
import sys
from functools import lru_cache
from types import FunctionType

from ..failures import Counted
from ..heap.roots import user_files
from ..origin import ancestry, class_namespace


@lru_cache(maxsize=None)
def _given() -> frozenset[str]:
    """Return the values of the job's environment and of its arguments."""
    values: list[str] = []
    with Counted():  # The job may have replaced either of these with any object.
        values += [value for value in os.environ.values() if isinstance(value, str)]
    with Counted():
        values += [re.sub(r"^-[^=]*", "", word) for word in sys.argv[1:] if isinstance(word, str)]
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
    """Return whether Python has interned the text, as it does code's names and name-like strings.

    Asking interns the text, so the first answer is cached. `setattr` and pathlib intern too, so a
    value from the environment or the arguments must also be in the user's source.
    """
    twin = f"{text} "[:-1]
    is_interned = sys.intern(twin) is not twin or len(text) == 1
    return is_interned and (text not in _given() or text in _written())


def is_in_code(key: object) -> bool:
    return type(key) is str and _is_in_code(key)


def is_attribute_in_code(name: object, kind: type) -> bool:
    """Return whether code has this attribute. `self.model` counts though `model` is an argument."""
    if is_in_code(name):
        return True
    if type(name) is not str or name not in _given():
        return False
    members = (member for base in ancestry(kind) for member in class_namespace(base).values())
    return any(type(each) is FunctionType and name in each.__code__.co_names for each in members)

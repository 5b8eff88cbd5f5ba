"""Runs inside the seeded runs of `stanch fix`, in the job's own Python, and nowhere else.

It seeds the job, and at iterations 1, 2, 4, 8 and so on writes down a digest of each number and
array that the job's code can see, for ../comparison.py. Use only Python 3.7's standard library.
"""

from __future__ import annotations

import contextlib
import importlib
import json
import multiprocessing
import os
import random
import sys
import threading
import zlib
from collections import Counter, deque
from itertools import islice
from types import FrameType
from typing import Any, Iterator

_MOST_OBJECTS, _MOST_ELEMENTS, _MOST_ENTRIES, _ITEMS_AT_EACH_END = 5000, 1 << 16, 300, 4
_NUMERIC = {"numpy", "torch", "tensorflow", "keras", "tf_keras", "jax", "jaxlib"}
_seeded: set[str] = set()
_counts: Counter[str] = Counter()


def _process() -> str:
    """Return a name for this process that is the same in every run and differs by worker."""
    return multiprocessing.current_process().name + os.environ.get("RANK", "")


def _fresh_entropy(bits: int) -> int:
    key = f"entropy of {_process()}"
    _counts[key] += 1
    return random.Random(f"{key} {_counts[key]}").getrandbits(bits)


def _seed_library(name: str, library: Any, number: int) -> None:
    if name == "numpy":
        importlib.import_module("numpy.random").seed(number)
        # This seeds `default_rng()`.
        vars(library.random.bit_generator)["randbits"] = _fresh_entropy
    elif name == "torch":
        library.manual_seed(number)
    elif name == "tensorflow":
        library.compat.v1.set_random_seed(number)
        library.compat.v1.get_default_graph().seed = number  # The job may yet leave eager mode.
    else:
        library.seed(number)


def seed() -> None:
    """Seed each imported library once. A seed that the job sets later wins."""
    for name in {"random", "numpy", "torch", "tensorflow"} - _seeded:
        if name in sys.modules:
            _seeded.add(name)
            with contextlib.suppress(Exception):
                _seed_library(name, sys.modules[name], zlib.crc32(_process().encode()) >> 1)


def _is_users(path: str) -> bool:
    return not any(mark in path for mark in ("-packages/", "/python3", "<frozen"))


def _libraries_of(value: object) -> set[str]:
    return {str(kind.__module__).partition(".")[0] for kind in type(value).__mro__} & _NUMERIC


def _digest(array: Any) -> str:
    """Return a digest that is the same in any library. One element digests as its number."""
    if "torch" in _libraries_of(array):
        array = array.detach().reshape(-1)[:: 1 + array.numel() // _MOST_ELEMENTS].cpu().double()
    array = sys.modules["numpy"].asarray(array.numpy() if hasattr(array, "numpy") else array)
    numbers = array.flat[:: 1 + array.size // _MOST_ELEMENTS].astype(float)
    return repr(float(numbers[0])) if array.size == 1 else hex(zlib.crc32(numbers.tobytes()))


def _parts(value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        for place, (key, item) in enumerate(islice(value.items(), _MOST_ENTRIES)):
            yield f"[{key!r}]" if isinstance(key, (str, int)) else f"[#{place}]", item
    elif isinstance(value, (list, tuple, deque)):
        ends = min(len(value), _ITEMS_AT_EACH_END)
        last = range(-min(ends, len(value) - ends), 0)
        yield from ((f"[{index}]", value[index]) for index in (*range(ends), *last))
    else:
        # A library's private attributes count its traces and the like, which a patch may change.
        module = sys.modules.get(type(value).__module__)
        if _is_users(getattr(module, "__file__", None) or "<frozen"):
            named = getattr(value, "__dict__", {}).items()
            yield from ((f".{name}", item) for name, item in named if name[0] != "_")
        libraries = _libraries_of(value)
        if libraries:
            weights = value.state_dict() if "torch" in libraries else enumerate(value.variables)
            yield from ((f".{name}", weight) for name, weight in dict(weights).items())


def _roots(frame: FrameType | None) -> Iterator[tuple[str, Any]]:
    while frame:
        if _is_users(frame.f_code.co_filename):
            function = frame.f_code.co_name
            own = {} if function == "<module>" else frame.f_locals
            yield from ((f"{function}() {name}", value) for name, value in list(own.items()))
            yield from ((name, value) for name, value in list(frame.f_globals.items()))
        frame = frame.f_back


def _values(frame: FrameType) -> dict[str, tuple[str, bool]]:
    """Map each visible value's path to its digest and whether it is an array, nearest first."""
    found: dict[str, tuple[str, bool]] = {}
    waiting = deque(root for root in _roots(frame) if "__" not in root[0])
    visited: dict[int, object] = {}  # Holding the objects keeps their ids from being reused.
    while waiting and len(found) + len(visited) < _MOST_OBJECTS:
        path, value = waiting.popleft()
        with contextlib.suppress(Exception):  # A symbolic tensor, say, has no value.
            if _libraries_of(value) and hasattr(value, "shape"):
                found.setdefault(path, (_digest(value), True))
            elif isinstance(value, (int, float)):
                found.setdefault(path, (repr(float(value)), False))
            elif id(value) not in visited:
                visited[id(value)] = value
                for step, part in _parts(value):
                    waiting.append((path + step, part))
    return found


def note() -> None:
    """Count an iteration, and write down the job's values if the count is a power of two."""
    seed()
    who = f"{_process()} {threading.current_thread().name}"
    _counts[who] += 1
    if not _counts[who] & (_counts[who] - 1) and "STANCH_TRIAL" in os.environ:
        line = json.dumps([_counts[who], who, _values(sys._getframe(1))])
        with open(os.path.join(os.environ["STANCH_TRIAL"], "notes"), "ab", buffering=0) as file:
            file.write(f"{line}\n".encode())

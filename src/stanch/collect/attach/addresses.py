"""Finds all the addresses that the trampoline needs in a running Python, only by reading."""

import platform
import re
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from stanch.collect.attach.refusals import UNKNOWN_PYTHON, RefusalError
from stanch.collect.native.elf import Library, Read, Span
from stanch.collect.sampler.layout import CONSTANTS, TRAMPOLINE, TRAMPOLINE_CODE

ALLOCATOR_WORDS = 5  # The words are a context, malloc, calloc, realloc and free.
_MOST_APART = 256
_OF_GLIBC = {
    "syscall": "syscall",
    "errno_location": "__errno_location",
    "try_lock": "pthread_mutex_trylock",
    "unlock": "pthread_mutex_unlock",
    "dlopen": "dlopen",
    "dlsym": "dlsym",
    "dlerror": "dlerror",
}
_OF_PYTHON = {"has_gil": "PyGILState_Check", "is_initialized": "Py_IsInitialized"}
# Before glibc 2.34, the real functions are in libpthread and libdl.
_GLIBC = ("libpthread", "libdl", "libc")
_MUTEX_SIZE = 48 if platform.machine() == "aarch64" else 40
# This matches two adjacent recursive mutexes. Only their `kind` field has a known value.
_LOADER_LOCKS = re.compile(rb"(?s)(?:.{16}\x01\0\0\0\0{%d}){2}" % (_MUTEX_SIZE - 20))
_OBJECT_HEADER, _TP_BASICSIZE = 16, 32


class Addresses(NamedTuple):
    python: Library
    functions: dict[str, int]  # by the name of the field in `struct trampoline`
    loader_locks: list[int]
    code_at: int
    data_at: int


def _named(libraries: list[Library], *stems: str) -> list[Library]:
    return [each for s in stems for each in libraries if re.match(rf"{s}([.-]|3)", each.name)]


def _find(libraries: list[Library], name: str) -> Span:
    if found := next(filter(None, (library.symbol(name) for library in libraries)), None):
        return found
    raise RefusalError(f"it has no {name}; attaching needs glibc, and CPython 3.7 or later")


def _loader_locks(linker: list[Library], read: Read) -> list[int]:
    """Find the dynamic linker's two locks by their bytes, since glibc does not export them."""
    start, end = _find(linker, "_rtld_global")
    state = read(start, end - start)
    for offset in range(0, len(state), 8):
        if _LOADER_LOCKS.match(state, offset):
            return [start + offset, start + offset + _MUTEX_SIZE]
    raise RefusalError("the locks of its dynamic linker were not found")


def _room_for(size: int, places: list[tuple[Library, Span]], page: int) -> int:
    for library, segment in places:
        start, end = library.slack_after(segment, page)
        if end - start >= size:
            return start
    raise RefusalError("none of its libraries has room for the way in")


def find_addresses(
    libraries: list[Library], program: str, read: Read, page: int
) -> Addresses | None:
    """Return the addresses, which are the same each time, or None if it is not a Python process."""
    homes = [each for each in libraries if each.name == program] + _named(libraries, "libpython")
    python = next((each for each in homes if each.symbol("Py_GetVersion")), None)
    if python is None:
        return None
    size = read(_find(homes, "PyBaseObject_Type").start + _TP_BASICSIZE, 8)
    if int.from_bytes(size, "little") != _OBJECT_HEADER:
        raise RefusalError(UNKNOWN_PYTHON)
    glibc, linker = _named(libraries, *_GLIBC), _named(libraries, "ld")
    if len(_named(libraries, "libc")) > 1:
        raise RefusalError("it has loaded more than one C library")
    functions = {field: _find(glibc, name).start for field, name in _OF_GLIBC.items()}
    functions |= {field: _find([python], name).start for field, name in _OF_PYTHON.items()}
    lasting = [*glibc, *_named(libraries, "libm"), *homes, *linker]
    hosts = lasting + sorted(
        (each for each in libraries if each.name.endswith(".so")), key=lambda each: each.name
    )
    # The linker allocates from the padding after its data, and the heap may begin in the program's.
    with_data = [each for each in hosts if each not in linker and each.name != program]
    return Addresses(
        python,
        functions,
        _loader_locks(linker, read),
        _room_for(len(TRAMPOLINE_CODE), [(each, s) for each in hosts for s in each.code], page),
        _room_for(
            TRAMPOLINE.itemsize, [(each, s) for each in with_data for s in each.data[-1:]], page
        ),
    )


def allocators_of(python: Library, read: Read) -> dict[int, bytes]:
    """Return Python's tables of allocator functions, by address.

    They have no symbol, but no similar table has as many identical copies nearby: two are in use,
    and the debugging hooks keep a spare of each. A false match does no harm, since the trampoline
    passes every call on.
    """
    alike: dict[bytes, list[int]] = {}
    for start, end in python.data:
        start += -start % 8
        words = np.frombuffer(read(start, (end - start) // 8 * 8), np.uint64)
        is_code = np.any([(low <= words) & (words < high) for low, high in python.code], axis=0)
        is_code = np.pad(is_code, (0, ALLOCATOR_WORDS - 1))
        windows = np.lib.stride_tricks.sliding_window_view(is_code, ALLOCATOR_WORDS)
        for row in np.flatnonzero(windows[:, 1:].all(axis=1) & (words == 0)):
            if len(set((found := words[row : row + ALLOCATOR_WORDS]).tolist())) == ALLOCATOR_WORDS:
                alike.setdefault(found.tobytes(), []).append(start + 8 * int(row))
    near = {
        table: sorted({at for a, b in pairwise(places) if b - a <= _MOST_APART for at in (a, b)})
        for table, places in alike.items()
    }
    table = max(near, key=lambda table: len(near[table]), default=b"")
    return dict.fromkeys(near.get(table, [])[: CONSTANTS["TRAMPOLINE_SLOTS"]], table)

"""Reads a process's libraries from its memory, since their files may have been replaced."""

import errno
import struct
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

from stanch.collect.system import proc

Read = Callable[[int, int], bytes]  # The arguments are an address and a size.

_LOAD, _DYNAMIC, _CONSTANTS = 1, 2, 0x6474E552
_UNWIND_INDEX = 0x6474E550
_SMALLEST_SEGMENT = 8
_EXECUTABLE, _WRITABLE = 1, 2
_NAMES, _SYMBOLS, _GNU_HASH = 5, 6, 0x6FFFFEF5
_PROGRAM_HEADER, _SYMBOL = struct.Struct("<IIQQ16xQ8x"), struct.Struct("<I2xHQQ")


class Span(NamedTuple):
    start: int
    end: int


class Library:
    """A loaded library or program. Each method raises OSError if it is no longer mapped."""

    def __init__(self, path: str, start: int, read: Read) -> None:
        self.path = path
        self.name = path.removesuffix(" (deleted)").rpartition("/")[2]
        self.start = start
        self._read = read

    def _numbers(self, layout: str, address: int) -> tuple[int, ...]:
        return struct.unpack(layout, self._read(address, struct.calcsize(layout)))

    @cached_property
    def _headers(self) -> list[tuple[int, ...]]:
        try:
            if self._read(self.start, 5) != b"\x7fELF\x02":
                return []
        except OSError as error:
            if error.errno != errno.EIO:
                raise
            return []  # The library has been unloaded.
        offset, count = self._numbers("<32xQ16xH", self.start)
        data = self._read(self.start + offset, count * _PROGRAM_HEADER.size)
        return list(_PROGRAM_HEADER.iter_unpack(data))

    @cached_property
    def base(self) -> int:
        return self.start - min(at for kind, _, _, at, _ in self._headers if kind == _LOAD)

    def _segments(self, wanted: int, flag: int) -> list[Span]:
        return [
            Span(self.base + at, self.base + at + size)
            for kind, flags, _, at, size in self._headers
            if kind == wanted and flags & flag == flag
        ]

    @property
    def code(self) -> list[Span]:
        return self._segments(_LOAD, _EXECUTABLE)

    @property
    def data(self) -> list[Span]:
        """Return the writable segments, less the part that is read-only after linking."""
        constants_end = max((end for _, end in self._segments(_CONSTANTS, 0)), default=0)
        spans = (Span(max(a, constants_end), b) for a, b in self._segments(_LOAD, _WRITABLE))
        return [span for span in spans if span.end - span.start >= _SMALLEST_SEGMENT]

    @property
    def unwind_index(self) -> int | None:
        return next((start for start, _ in self._segments(_UNWIND_INDEX, 0)), None)

    def is_behind(self, code: proc.Mapping) -> bool:
        """Return whether `code` belongs to this load. The file may also be mapped as data."""
        return any(
            code.start <= self.base + at < code.end
            and self.base + at - code.start == offset - code.offset
            for kind, flags, offset, at, _ in self._headers
            if kind == _LOAD and flags & _EXECUTABLE
        )

    def slack_after(self, segment: Span, page: int) -> Span:
        """Return the rest of the segment's last page, which is mapped but never used."""
        start, end = -(-segment.end // 16) * 16, -(-segment.end // page) * page
        is_shared = any(segment.end <= other.start < end for other in self._segments(_LOAD, 0))
        return Span(start, start if is_shared else end)

    @cached_property
    def _tables(self) -> dict[int, int]:
        """Return the dynamic section by tag. The linker has relocated only some entries."""
        data = b"".join(self._read(a, b - a) for a, b in self._segments(_DYNAMIC, 0))
        entries = struct.iter_unpack("<QQ", data)
        return {tag: at + self.base if at < self.base else at for tag, at in entries}

    def symbol(self, name: str) -> Span | None:
        """Return the address range of a symbol that this library defines."""
        if _GNU_HASH not in self._tables:
            return None
        table, wanted, digest = self._tables[_GNU_HASH], name.encode(), 5381
        for letter in wanted:
            digest = (33 * digest + letter) % 2**32
        count, first, filter_words = self._numbers("<3I", table)
        buckets = table + 16 + 8 * filter_words
        [index] = self._numbers("<I", buckets + 4 * (digest % count))
        while index:
            [link] = self._numbers("<I", buckets + 4 * (count + index - first))
            place = self._tables[_SYMBOLS] + index * _SYMBOL.size
            text, section, at, size = self._numbers(_SYMBOL.format, place)
            is_like = section and link | 1 == digest | 1
            if is_like and self._read(self._tables[_NAMES] + text, len(wanted)) == wanted:
                return Span(self.base + at, self.base + at + size)
            index = 0 if link & 1 else index + 1
        return None


def libraries_in(mappings: list[proc.Mapping], read: Read) -> list[Library]:
    """Return the mapped files with code. Reading others might reach a device or file server."""
    files = [m for m in mappings if m.inode and not m.path.startswith("/dev/")]
    code: dict[str, list[proc.Mapping]] = {}
    for mapping in (each for each in files if "x" in each.permissions):
        code.setdefault(mapping.path, []).append(mapping)
    found = [Library(m.path, m.start, read) for m in files if not m.offset and m.path in code]
    return [library for library in found if any(map(library.is_behind, code[library.path]))]

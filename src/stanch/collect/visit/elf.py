"""A process's libraries, read from its memory. Their files may have been replaced hours ago."""

import errno
import struct
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

from stanch.collect import proc

Read = Callable[[int, int], bytes]  # takes an address and a size

_LOAD, _DYNAMIC, _CONSTANTS = 1, 2, 0x6474E552
_SMALLEST_SEGMENT = 8
_EXECUTABLE, _WRITABLE = 1, 2
_NAMES, _SYMBOLS, _GNU_HASH = 5, 6, 0x6FFFFEF5
_PROGRAM_HEADER, _SYMBOL = struct.Struct("<II8xQ16xQ8x"), struct.Struct("<I2xHQQ")


class Span(NamedTuple):
    start: int
    end: int


class Library:
    """Or the program itself. Each method raises OSError if it is no longer there."""

    def __init__(self, path: str, start: int, read: Read) -> None:
        self.name = path.removesuffix(" (deleted)").rpartition("/")[2]
        self._start = start
        self._read = read

    def _numbers(self, layout: str, address: int) -> tuple[int, ...]:
        return struct.unpack(layout, self._read(address, struct.calcsize(layout)))

    @cached_property
    def _headers(self) -> list[tuple[int, ...]]:
        try:
            if self._read(self._start, 5) != b"\x7fELF\x02":
                return []
        except OSError as error:
            if error.errno != errno.EIO:
                raise
            return []  # it has been unloaded
        offset, count = self._numbers("<32xQ16xH", self._start)
        data = self._read(self._start + offset, count * _PROGRAM_HEADER.size)
        return list(_PROGRAM_HEADER.iter_unpack(data))

    @cached_property
    def _base(self) -> int:
        return self._start - min(at for kind, _, at, _ in self._headers if kind == _LOAD)

    def _segments(self, wanted: int, flag: int) -> list[Span]:
        return [
            Span(self._base + at, self._base + at + size)
            for kind, flags, at, size in self._headers
            if kind == wanted and flags & flag == flag
        ]

    @property
    def code(self) -> list[Span]:
        return self._segments(_LOAD, _EXECUTABLE)

    @property
    def data(self) -> list[Span]:
        """Without the constants, which are writable only while it is linked."""
        constants_end = max((end for _, end in self._segments(_CONSTANTS, 0)), default=0)
        spans = (Span(max(a, constants_end), b) for a, b in self._segments(_LOAD, _WRITABLE))
        return [span for span in spans if span.end - span.start >= _SMALLEST_SEGMENT]

    def slack_after(self, segment: Span, page: int) -> Span:
        """The rest of its last page, which is mapped with it and never used."""
        start, end = -(-segment.end // 16) * 16, -(-segment.end // page) * page
        is_shared = any(segment.end <= other.start < end for other in self._segments(_LOAD, 0))
        return Span(start, start if is_shared else end)

    @cached_property
    def _tables(self) -> dict[int, int]:
        """The linker has added the base to some entries, and not to others."""
        data = b"".join(self._read(a, b - a) for a, b in self._segments(_DYNAMIC, 0))
        entries = struct.iter_unpack("<QQ", data)
        return {tag: at + self._base if at < self._base else at for tag, at in entries}

    def symbol(self, name: str) -> Span | None:
        """One that it defines."""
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
                return Span(self._base + at, self._base + at + size)
            index = 0 if link & 1 else index + 1
        return None


def libraries_in(mappings: list[proc.Mapping], read: Read) -> list[Library]:
    """Only files with code, since reading any other might reach a device or a file server."""
    with_code = {(m.inode, m.path) for m in mappings if m.inode and "x" in m.permissions}
    starts: dict[str, int] = {}
    for mapping in mappings:
        if (mapping.inode, mapping.path) in with_code and not mapping.path.startswith("/dev/"):
            starts.setdefault(mapping.path, mapping.start)
    return [Library(path, start, read) for path, start in starts.items()]

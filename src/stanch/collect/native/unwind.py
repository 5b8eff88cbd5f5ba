"""Unwinds a captured stack with the C++ exception tables, which even stripped wheels have."""

import io
import platform
import struct
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from elftools.dwarf.callframe import CallFrameInfo, RegisterRule
from elftools.dwarf.structs import DWARFStructs

from stanch.collect.native.elf import Library, Read

# These are DWARF's numbers for the stack pointer, the frame pointer and the return address.
_SP, _FP, _LINK = (31, 29, 30) if platform.machine() == "aarch64" else (7, 6, 16)
_USUAL_INDEX = b"\x01\x1b\x03\x3b"  # This is version 1, with a sorted table of 32-bit offsets.
_ADDRESS_BITS = 2**48 - 1  # Arm may put a signature in the higher bits.
_DEEPEST = 64


class Registers(NamedTuple):
    pc: int
    sp: int
    fp: int
    link: int


class _Rules(NamedTuple):
    function: int  # start address
    row: dict[Any, Any]


class _AddressSpace(io.RawIOBase):
    def __init__(self, read: Read) -> None:
        self._read, self._at = read, 0

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._at = offset + (self._at if whence == io.SEEK_CUR else 0)
        return self._at

    def tell(self) -> int:
        return self._at

    def read(self, size: int = -1) -> bytes:
        self._at += size
        return self._read(self._at - size, size)


class Unwinder:
    """Unwinds one process's stacks, reading the tables from its memory an entry at a time."""

    def __init__(self, read: Read, library_at: Callable[[int], Library | None]) -> None:
        self._read, self._library_at = read, library_at
        layout = DWARFStructs(little_endian=True, dwarf_format=32, address_size=8)
        stream: Any = _AddressSpace(read)
        self._frames: Any = CallFrameInfo(stream, 2**63, 0, layout, for_eh_frame=True)
        self._known: dict[int, _Rules | None] = {}

    def _entry_for(self, pc: int) -> Any:
        library = self._library_at(pc)
        if (
            not library
            or not (index := library.unwind_index)
            or self._read(index, 4) != _USUAL_INDEX
        ):
            return None

        def row(number: int) -> tuple[int, ...]:
            return struct.unpack("<ii", self._read(index + 12 + 8 * number, 8))

        low, high = 0, int.from_bytes(self._read(index + 8, 4), "little")
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (middle, high) if index + row(middle)[0] <= pc else (low, middle)
        return self._frames._parse_entry_at(index + row(low)[1])

    def _rules_at(self, pc: int) -> _Rules | None:
        if pc not in self._known:
            self._known[pc] = None
            try:
                entry = self._entry_for(pc)
                if entry and 0 <= pc - entry["initial_location"] < entry["address_range"]:
                    row = [row for row in entry.get_decoded().table if row["pc"] <= pc][-1]
                    self._known[pc] = _Rules(entry["initial_location"], row)
            except Exception:  # A table that pyelftools cannot read ends the stack there.
                pass
        return self._known[pc]

    def functions(self, registers: Registers, stack: bytes) -> Iterator[int]:
        """Yield the start address of each function on the stack, innermost first."""
        pc, values = registers.pc, {_SP: registers.sp, _FP: registers.fp, _LINK: registers.link}
        for _ in range(_DEEPEST):
            if (rules := self._rules_at(pc)) is None:
                return
            yield rules.function
            if rules.row["cfa"].reg not in (_SP, _FP):
                return
            values[_SP] = top = values[rules.row["cfa"].reg] + rules.row["cfa"].offset
            for register in (_FP, _LINK):
                rule = rules.row.get(register)
                if rule and rule.type == RegisterRule.OFFSET:
                    if not 0 <= (at := top + rule.arg - registers.sp) <= len(stack) - 8:
                        return
                    values[register] = int.from_bytes(stack[at : at + 8], "little")
                elif rule and rule.type == RegisterRule.UNDEFINED:
                    values[register] = 0
            pc = (values[_LINK] & _ADDRESS_BITS) - 1  # One byte back lies within the call.

"""Writes sampler/attach/trampoline.c into a process, and gives it commands."""

import os
from enum import IntEnum
from pathlib import Path
from typing import Any

import numpy as np

from stanch.collect.attach.addresses import ALLOCATOR_WORDS, Addresses, allocators_of
from stanch.collect.attach.refusals import RefusalError
from stanch.collect.sampler.layout import (
    CONSTANTS,
    MAGIC,
    TRAMPOLINE,
    TRAMPOLINE_CODE,
    TRAMPOLINE_OFFSETS,
    place_of,
)

ATTACH_LIBRARY = Path(__file__).parents[2] / "sampler" / "libstanch-attach.so"
_PATIENCE_IN_CALLS = 10_000_000


class Command(IntEnum):
    NONE = CONSTANTS["COMMAND_NONE"]
    HOLD = CONSTANTS["COMMAND_HOLD"]
    MAKE_ROOM = CONSTANTS["COMMAND_MAKE_ROOM"]
    LOAD = CONSTANTS["COMMAND_LOAD"]
    ENTER = CONSTANTS["COMMAND_ENTER"]


class Memory:
    """The memory of one program image. Each method raises OSError after an exec or exit."""

    def __init__(self, pid: int) -> None:
        self.descriptor = os.open(f"/proc/{pid}/mem", os.O_RDWR)

    def read(self, address: int, size: int) -> bytes:
        if len(data := os.pread(self.descriptor, size, address)) < size:
            raise ProcessLookupError
        return data

    def write(self, address: int, data: bytes) -> None:
        if os.pwrite(self.descriptor, data, address) < len(data):
            raise ProcessLookupError

    def close(self) -> None:
        os.close(self.descriptor)


class Trampoline:
    def __init__(self, memory: Memory, addresses: Addresses, earlier_libraries: int) -> None:
        """Write the trampoline into unused memory, and cancel an earlier doctor's command."""
        self._memory = memory
        self._addresses = addresses
        # The path must be new, or the linker would reuse the library that it loaded from there.
        self._path = b"/proc/self/fd/" + b"./" * (1 + earlier_libraries)
        code, place = bytearray(TRAMPOLINE_CODE), TRAMPOLINE_OFFSETS["trampoline_address"]
        code[place : place + 8] = addresses.data_at.to_bytes(8, "little")
        if memory.read(addresses.data_at, len(MAGIC)) == MAGIC:
            self.call_off()
        else:
            memory.write(addresses.data_at, MAGIC.ljust(TRAMPOLINE.itemsize, b"\0"))
        try:
            memory.write(addresses.code_at, bytes(code))
        except OSError:
            memory.read(addresses.code_at, 1)
            raise RefusalError("this kernel lets no process write into another's code") from None

    def _state(self) -> Any:
        return np.frombuffer(
            self._memory.read(self._addresses.data_at, TRAMPOLINE.itemsize), TRAMPOLINE
        )[0]

    def _set(self, **fields: Any) -> None:
        for name, value in fields.items():
            whole = np.zeros(1, TRAMPOLINE)
            whole[name] = value
            offset, size = place_of(TRAMPOLINE, name)
            self._memory.write(self._addresses.data_at + offset, whole.tobytes()[offset:][:size])

    def call_off(self) -> None:
        self._set(command=Command.NONE)

    @property
    def is_idle(self) -> bool:
        state = self._state()
        return state["command"] == Command.NONE and not state["is_in_use"]

    @property
    def failure(self) -> str:
        """Return the error message of the last command, if that command failed."""
        state = self._state()
        if not state["failed_text"]:
            return os.strerror(int(state["failed_errno"]))
        text = os.pread(self._memory.descriptor, 300, int(state["failed_text"]))
        return text.partition(b"\0")[0].decode(errors="replace").rpartition(": ")[2]

    def _is_stub_in_use(self) -> bool:
        """Search all of Python's data for a stub, since tracemalloc saves what it wraps."""
        stubs = [
            stub.to_bytes(8, "little") for at, _, stub in self._state()["slots"].tolist() if at
        ]
        parts = self._addresses.python.data if stubs else []
        data = (self._memory.read(start, end - start) for start, end in parts)
        return any(stub in part for part in data for stub in stubs)

    def _find_slots(self) -> bool:
        """Record the allocator slots to redirect, unless a stub still needs the old record."""
        if self._is_stub_in_use():
            return True
        found = allocators_of(self._addresses.python, self._memory.read)
        if not found:
            return False
        # A tool outside Python's data may have saved any stub, so each must lead to a malloc.
        original = int.from_bytes(next(iter(found.values()))[8:16], "little")
        slots = [(at + 8, original, self._stub(number)) for number, at in enumerate(found)]
        self._set(slots=slots + [(0, original, 0)] * (CONSTANTS["TRAMPOLINE_SLOTS"] - len(slots)))
        return True

    def _stub(self, number: int) -> int:
        return self._addresses.code_at + TRAMPOLINE_OFFSETS[f"stub_{number}"]

    def _point_slots(self) -> None:
        """Point the slots at the stubs. A table is written whole, so no word of it is torn."""
        for at, original, stub in self._state()["slots"].tolist():
            table = self._memory.read(at - 8, 8 * ALLOCATOR_WORDS) if at else b""
            if table[:16] == bytes(8) + original.to_bytes(8, "little"):
                self._memory.write(at - 8, table[:8] + stub.to_bytes(8, "little") + table[16:])

    def _give(self, command: Command) -> Command:
        if not self._find_slots():
            return Command.NONE
        self._set(loader_locks=self._addresses.loader_locks, **self._addresses.functions)
        self._set(patience=_PATIENCE_IN_CALLS, command=Command.HOLD)
        self._point_slots()
        self._set(command=command)
        return command

    def is_lost(self) -> bool:
        """Return whether a command is waiting although no slot points at the trampoline."""
        state = self._state()
        slots = [(at, stub.to_bytes(8, "little")) for at, _, stub in state["slots"].tolist()]
        is_armed = any(at and self._memory.read(at, 8) == stub for at, stub in slots)
        return not is_armed and not self._state()["is_in_use"] and not self.is_idle

    def order_entry(self, enter: int) -> Command:
        """Order a call of the loaded sampler's entry point. Like `order_loading`, this needs an
        idle trampoline, and returns NONE if no allocator was found."""
        self._set(enter=enter)
        return self._give(Command.ENTER)

    def order_loading(self) -> Command:
        if not (buffer := int(self._state()["buffer"])):
            return self._give(Command.MAKE_ROOM)
        library = ATTACH_LIBRARY.read_bytes()
        self._memory.write(buffer, library)
        for name, text in (
            ("name", b"libstanch"),
            ("symbol", b"stanch_enter"),
            ("path", self._path),
        ):
            self._set(**{name: list(text.ljust(place_of(TRAMPOLINE, name)[1], b"\0"))})
        self._set(library_size=len(library), enter=0, failed_text=0)
        return self._give(Command.LOAD)

    @property
    def has_buffer(self) -> bool:
        return bool(self._state()["buffer"])

"""The doctor's side of sampler/door/door.c: writes it into a process, and gives it errands."""

import os
from enum import IntEnum
from pathlib import Path
from typing import Any

import numpy as np

from stanch.collect.layout import CONSTANTS, DOOR, DOOR_CODE, DOOR_OFFSETS, MAGIC, place_of
from stanch.collect.visit.refusals import RefusalError
from stanch.collect.visit.survey import Survey, allocators_of

VISITOR = Path(__file__).parents[2] / "sampler" / "libstanch-visitor.so"
_PATIENCE_IN_CALLS = 10_000_000


class Errand(IntEnum):
    NONE = CONSTANTS["ERRAND_NONE"]
    HOLD = CONSTANTS["ERRAND_HOLD"]
    MAKE_ROOM = CONSTANTS["ERRAND_MAKE_ROOM"]
    LOAD = CONSTANTS["ERRAND_LOAD"]
    ENTER = CONSTANTS["ERRAND_ENTER"]


class Memory:
    """Of one program image. Each method raises OSError once that is gone."""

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


class Door:
    def __init__(self, memory: Memory, survey: Survey, earlier_visitors: int) -> None:
        """It changes nothing that the job uses. An earlier doctor may have left an errand."""
        self._memory = memory
        self._survey = survey
        self._allocators: dict[int, bytes] = {}
        # The linker would take a path that it has seen for the same library.
        self._path = b"/proc/self/fd/" + b"./" * (1 + earlier_visitors)
        code, place = bytearray(DOOR_CODE), DOOR_OFFSETS["door_address"]
        code[place : place + 8] = survey.data_at.to_bytes(8, "little")
        if memory.read(survey.data_at, len(MAGIC)) == MAGIC:
            self.call_off()
        else:
            memory.write(survey.data_at, MAGIC.ljust(DOOR.itemsize, b"\0"))
        try:
            memory.write(survey.code_at, bytes(code))
        except OSError:
            memory.read(survey.code_at, 1)
            raise RefusalError("this kernel lets no process write into another's code") from None

    def _state(self) -> Any:
        return np.frombuffer(self._memory.read(self._survey.data_at, DOOR.itemsize), DOOR)[0]

    def _set(self, **fields: Any) -> None:
        for name, value in fields.items():
            whole = np.zeros(1, DOOR)
            whole[name] = value
            offset, size = place_of(DOOR, name)
            self._memory.write(self._survey.data_at + offset, whole.tobytes()[offset:][:size])

    def call_off(self) -> None:
        self._set(errand=Errand.NONE)

    @property
    def is_idle(self) -> bool:
        state = self._state()
        return state["errand"] == Errand.NONE and not state["is_in_use"]

    @property
    def failure(self) -> str:
        """Of the last errand, if that failed."""
        state = self._state()
        if not state["failed_text"]:
            return os.strerror(int(state["failed_errno"]))
        text = os.pread(self._memory.descriptor, 300, int(state["failed_text"]))
        return text.partition(b"\0")[0].decode(errors="replace").rpartition(": ")[2]

    def _find_slots(self) -> bool:
        """An earlier doctor may have left some pointing at the door. Their notes then stand."""
        slots = [slot for slot in self._state()["slots"].tolist() if slot[0]]
        if any(self._memory.read(at, 8) == knock.to_bytes(8, "little") for at, _, knock in slots):
            return True
        self._allocators = allocators_of(self._survey.python, self._memory.read)
        slots = [
            (at + 8, int.from_bytes(table[8:16], "little"), self._knock(number))
            for number, (at, table) in enumerate(self._allocators.items())
        ]
        if slots:
            self._set(slots=slots + [(0, 0, 0)] * (CONSTANTS["DOOR_SLOTS"] - len(slots)))
        return bool(slots)

    def _knock(self, number: int) -> int:
        return self._survey.code_at + DOOR_OFFSETS[f"knock_{number}"]

    def _point_slots(self) -> None:
        """Each table is written whole, so that the processor stores it by words at the least."""
        for number, (at, table) in enumerate(self._allocators.items()):
            if self._memory.read(at, len(table)) == table:
                knock = self._knock(number).to_bytes(8, "little")
                self._memory.write(at, table[:8] + knock + table[16:])

    def _give(self, errand: Errand) -> Errand:
        self._allocators = {}
        if not self._find_slots():
            return Errand.NONE
        self._set(loader_locks=self._survey.loader_locks, **self._survey.functions)
        self._set(patience=_PATIENCE_IN_CALLS, errand=Errand.HOLD)
        self._point_slots()
        self._set(errand=errand)
        return errand

    def is_lost(self) -> bool:
        """Whether an errand waits, to which no slot leads any more."""
        state = self._state()
        slots = [(at, knock.to_bytes(8, "little")) for at, _, knock in state["slots"].tolist()]
        is_armed = any(at and self._memory.read(at, 8) == knock for at, knock in slots)
        return not is_armed and not self._state()["is_in_use"] and not self.is_idle

    def order_entry(self, enter: int) -> Errand:
        """This and the next need an idle door. They return NONE if no allocator was found."""
        self._set(enter=enter)
        return self._give(Errand.ENTER)

    def order_loading(self) -> Errand:
        if not (buffer := int(self._state()["buffer"])):
            return self._give(Errand.MAKE_ROOM)
        library = VISITOR.read_bytes()
        self._memory.write(buffer, library)
        for name, text in (
            ("name", b"libstanch"),
            ("symbol", b"stanch_enter"),
            ("path", self._path),
        ):
            self._set(**{name: list(text.ljust(place_of(DOOR, name)[1], b"\0"))})
        self._set(library_size=len(library), enter=0, failed_text=0)
        return self._give(Errand.LOAD)

    @property
    def has_buffer(self) -> bool:
        return bool(self._state()["buffer"])

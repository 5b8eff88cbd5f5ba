"""Reads the sampler's tables out of a process. The layouts are those of sampler/board.h."""

import contextlib
import struct
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stanch.collect import proc
from stanch.collect.host import Host
from stanch.recording.events import Cure

MAGIC = b"stanch-board-03\0"
MAX_SAMPLES, MAX_EVENTS = 49152, 256
KIND_OBJECT, KIND_THREAD, KIND_PROCESS, KIND_SEGMENT = 2, 4, 5, 6
STACK_IMPORT, STACK_HINT = 1, 2
SAMPLE = np.dtype(
    [
        *((name, "<u8") for name in ("address", "size", "weight", "stack", "born_ms")),
        ("library", "<u4"),
        ("next", "<u2"),
        ("kind", "u1"),
        ("flags", "u1"),
        ("frames", "<u2", 8),
    ]
)
Samples = NDArray[Any]
_HEADER = struct.Struct("<16s13QqQQ")
_FRAME = struct.Struct("<4I")
_ASK = _HEADER.size - 8
_COPY_PID = _ASK - 16
_COUNTDOWN, _PATHS, _CURE, _FLEETING = _ASK + 8, _ASK + 16, _ASK + 144, _ASK + 152
_CURES: dict[Cure, int] = {"collect": 1, "trim": 2}


class Status(IntEnum):
    NOT_PYTHON = 0
    UNKNOWN_PYTHON = 1
    SAMPLING = 2
    GAVE_UP = 3
    BYPASSED = 4


class Header(NamedTuple):
    magic: bytes
    status: int
    samples: int
    samples_used: int
    frames: int
    frames_used: int
    text: int
    text_used: int
    events: int
    events_seen: int
    forked_ms: int
    cures_done: int
    cure_freed: int
    cure_ns: int
    copy_pid: int
    pause_ns: int
    ask: int


def size_classes(samples: Samples) -> NDArray[np.int64]:
    powers = np.log2(np.clip(samples["size"], 1, 2**31))
    return np.array(powers + 32 * (samples["kind"] == KIND_OBJECT), np.int64)


class Board:
    """Bound to one program image: after an exec or exit, every method raises OSError."""

    def __init__(self, host: Host, memory: int, address: int) -> None:
        self._host = host
        self._memory = memory
        self._address = address
        self._texts: dict[int, bytes] = {0: b""}

    @classmethod
    def find(cls, host: Host, pid: int) -> "Board | None":
        # Opened first, so that an exec in between cannot give it another image's address.
        memory = host.open(f"/proc/{pid}/mem")
        with contextlib.ExitStack() as unless_found:
            unless_found.callback(host.close, memory)
            for mapping in proc.mappings(host, pid, containing="/libstanch"):
                if mapping.permissions == "rw-p":
                    data = host.pread(memory, mapping.end - mapping.start, mapping.start)
                    if MAGIC in data:
                        unless_found.pop_all()
                        return cls(host, memory, mapping.start + data.index(MAGIC))
        return None

    def close(self) -> None:
        self._host.close(self._memory)

    def _read(self, address: int, size: int) -> bytes:
        data = self._host.pread(self._memory, size, address)
        if len(data) < size:
            raise ProcessLookupError
        return data

    def header(self) -> Header:
        return Header(*_HEADER.unpack(self._read(self._address, _HEADER.size)))

    def samples(self, header: Header) -> Samples:
        # Rounded up, so that a far host can mostly foresee the read.
        size = min(-(-header.samples_used // 1024) * 1024, MAX_SAMPLES) * SAMPLE.itemsize
        table = np.frombuffer(self._read(header.samples, size), SAMPLE)
        return np.compress(table["address"] != 0, table)

    def events(self, header: Header, already_seen: int) -> Samples:
        ring = np.frombuffer(self._read(header.events, MAX_EVENTS * SAMPLE.itemsize), SAMPLE)
        first = max(already_seen, header.events_seen - MAX_EVENTS)
        return ring[np.arange(first, header.events_seen) % MAX_EVENTS]

    def text(self, header: Header, offset: int) -> bytes:
        if offset not in self._texts:
            data = self._host.pread(self._memory, 4096, header.text + offset)
            self._texts[offset] = data.partition(b"\0")[0]
        return self._texts[offset]

    def frame(self, header: Header, index: int) -> tuple[bytes, int, bytes, bool]:
        """Return the file, the line, the function, and whether it is the user's."""
        data = self._read(header.frames + index * _FRAME.size, _FRAME.size)
        file, function, line, is_user = _FRAME.unpack(data)
        return self.text(header, file), line, self.text(header, function), bool(is_user)

    def ask(self, request_path: str, reply_path: str, seconds: int) -> None:
        paths = struct.pack("64s64s", request_path.encode(), reply_path.encode())
        self._host.pwrite(self._memory, paths, self._address + _PATHS)
        self._write_word(_COPY_PID, 0)
        self._write_word(_ASK, seconds)
        self.hurry()

    def hurry(self) -> None:
        """Make the job's next new object notice the ask."""
        self._write_word(_COUNTDOWN, 0)

    def withdraw(self) -> None:
        self._write_word(_ASK, 0)

    def order(self, cure: Cure) -> None:
        self._write_word(_CURE, _CURES[cure])

    def mark_fleeting(self, classes: int) -> None:
        """Have these size classes, one a bit, sampled coarsely."""
        self._write_word(_FLEETING, classes)

    def _write_word(self, offset: int, value: int) -> None:
        self._host.pwrite(self._memory, struct.pack("<Q", value), self._address + offset)

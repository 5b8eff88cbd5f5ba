"""Reads the sampler's tables out of a process, and writes the doctor's requests into them."""

import contextlib
import errno
import struct
import threading
import time
from collections.abc import Iterator
from enum import IntEnum
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stanch.collect.sampler.address_space import AddressSpace, Span
from stanch.collect.sampler.layout import (
    CAPTURE,
    CELL,
    CONSTANTS,
    DEVICE,
    FRAME,
    HEADER,
    MAGIC,
    SAMPLE,
    place_of,
)
from stanch.collect.system import proc
from stanch.collect.system.host import Host
from stanch.recording.events import Cure, Purpose

MAX_SAMPLES, MAX_EVENTS = CONSTANTS["MAX_SAMPLES"], CONSTANTS["MAX_EVENTS"]
KIND_OBJECT, KIND_SEGMENT = CONSTANTS["KIND_OBJECT"], CONSTANTS["KIND_SEGMENT"]
KIND_THREAD, KIND_PROCESS = CONSTANTS["KIND_THREAD"], CONSTANTS["KIND_PROCESS"]
KIND_DEVICE = CONSTANTS["KIND_DEVICE"]
STACK_IMPORT, STACK_HINT = CONSTANTS["STACK_IMPORT"], CONSTANTS["STACK_HINT"]
_CURES: dict[Cure, int] = {"collect": CONSTANTS["CURE_COLLECT"], "trim": CONSTANTS["CURE_TRIM"]}

PURPOSES: dict[int, Purpose] = {
    CONSTANTS["ROLE_WEIGHTS"]: "weights",
    CONSTANTS["ROLE_GRADIENTS"]: "gradients",
    CONSTANTS["ROLE_OPTIMIZER"]: "optimizer state",
    CONSTANTS["ROLE_ACTIVATIONS"]: "saved activations",
}
Samples = NDArray[Any]


class Status(IntEnum):
    NOT_PYTHON = CONSTANTS["STATUS_NOT_PYTHON"]
    UNKNOWN_PYTHON = CONSTANTS["STATUS_UNKNOWN_PYTHON"]
    SAMPLING = CONSTANTS["STATUS_SAMPLING"]
    GAVE_UP = CONSTANTS["STATUS_GAVE_UP"]
    BYPASSED = CONSTANTS["STATUS_BYPASSED"]
    HOOKED = CONSTANTS["STATUS_HOOKED"]
    DETACHED = CONSTANTS["STATUS_DETACHED"]


class Header(NamedTuple):
    """The fields of `struct tables` that the doctor reads. They are looked up by name."""

    status: int
    samples: int
    samples_used: int
    frames: int
    text: int
    events: int
    events_seen: int
    forked_ms: int
    trough: int
    cures_done: int
    cure_freed: int
    cure_ns: int
    copy_pid: int
    pause_ns: int
    held_ns: int
    longest_hold_ns: int
    inherited: int
    survey_begun: int
    joining_at: int
    plain: int
    heap: int
    devices: int
    devices_used: int
    cells: int
    cells_seen: int
    captures: int
    captured_stacks: int
    pid: int
    enter: int
    copy_status: int
    heartbeat: int


class AllocatorTotals(NamedTuple):
    """The allocator's totals on one device, since the last reading."""

    lowest: int
    highest: int
    reserved: int
    share_allowed: float


_HEADER_READ = HEADER[list(Header._fields)]


def purpose_in(flags: int) -> Purpose | None:
    return PURPOSES.get(flags // CONSTANTS["STACK_ROLE"])


def size_classes(samples: Samples) -> NDArray[np.int64]:
    powers = np.log2(np.clip(samples["size"], 1, 2**31))
    return np.array(powers + 32 * (samples["kind"] == KIND_OBJECT), np.int64)


def _last_segments_first(mappings: list[proc.Mapping]) -> list[proc.Mapping]:
    """Reverse each file's segments. With pages of 16 KB or more, an earlier segment maps an unused
    copy of the tables."""
    files = groupby(mappings, key=lambda mapping: mapping.inode)
    return [segment for _, segments in files for segment in reversed(list(segments))]


class SamplerTables:
    """The tables of one program image. After an exec or exit, every method raises OSError."""

    def __init__(self, host: Host, pid: int, memory: int, address: int) -> None:
        self._host = host
        self._pid = pid
        self._memory = memory
        self._address = address
        self._texts: dict[int, bytes] = {0: b""}
        self._open = threading.Lock()  # A guard's thread must not write to a reused descriptor.

    @classmethod
    def find(cls, host: Host, pid: int) -> "SamplerTables | None":
        # Memory is opened first, so that an exec cannot pair it with another image's address.
        memory = host.open(f"/proc/{pid}/mem")
        with contextlib.ExitStack() as unless_found:
            unless_found.callback(host.close, memory)
            for mapping in _last_segments_first(proc.mappings(host, pid, containing="libstanch")):
                if mapping.permissions == "rw-p":
                    data = host.pread(memory, mapping.end - mapping.start, mapping.start)
                    if MAGIC in data:
                        unless_found.pop_all()
                        return cls(host, pid, memory, mapping.start + data.index(MAGIC))
        return None

    def close(self) -> None:
        with self._open:
            memory, self._memory = self._memory, -1
        self._host.close(memory)

    def read(self, address: int, size: int) -> bytes:
        data = self._host.pread(self._memory, size, address)
        if len(data) < size:
            raise ProcessLookupError
        return data

    def header(self) -> Header:
        data = self.read(self._address, HEADER.itemsize)
        if not data.startswith(MAGIC):  # Under gVisor, the descriptor follows an exec.
            raise ProcessLookupError
        return Header(*np.frombuffer(data, _HEADER_READ).item())

    def samples(self, header: Header) -> Samples:
        # The size is rounded up, so that a remote host can usually prefetch the same read.
        size = min(-(-header.samples_used // 1024) * 1024, MAX_SAMPLES) * SAMPLE.itemsize
        table = np.frombuffer(self.read(header.samples, size), SAMPLE)
        return np.compress(table["address"] != 0, table)

    def events(self, header: Header, already_seen: int) -> Samples:
        ring = np.frombuffer(self.read(header.events, MAX_EVENTS * SAMPLE.itemsize), SAMPLE)
        first = max(already_seen, header.events_seen - MAX_EVENTS)
        return ring[np.arange(first, header.events_seen) % MAX_EVENTS]

    def cells(self, header: Header, already_seen: int) -> list[tuple[int, bytes, bytes, int]]:
        """Return the time, the file, the text and the number of each new run of a cell."""
        most, found = CONSTANTS["MAX_CELLS"], []
        for index in range(max(already_seen, header.cells_seen - most), header.cells_seen):
            data = self.read(header.cells + index % most * CELL.itemsize, CELL.itemsize)
            cell = np.frombuffer(data, CELL)[["time_ms", "file", "text", "size", "number"]]
            time_ms, file, text, size, number = cell.item()
            content = self.read(header.text + text, size)
            found.append((time_ms, self.text(header, file), content, number))
        return found

    def take_captures(self, header: Header, born_before_ms: float) -> Iterator[tuple[Any, bytes]]:
        """Yield each capture that is old enough with its stack's bytes, and free its slot."""
        most = CONSTANTS["CAPTURED_BYTES"]
        data = self.read(header.captures, CONSTANTS["MAX_CAPTURES"] * CAPTURE.itemsize)
        for index, capture in enumerate(np.frombuffer(data, CAPTURE)):
            if capture["address"] and capture["born_ms"] < born_before_ms:
                slot = header.captures + index * CAPTURE.itemsize
                stack = self.read(header.captured_stacks + index * most, int(capture["size"]))
                if self.read(slot, CAPTURE.itemsize) == capture.tobytes():
                    self._write_at(slot + place_of(CAPTURE, "address")[0], bytes(8))
                    yield dict(zip(CAPTURE.names or (), capture.item(), strict=True)), stack

    def want_stacks(self, stacks: list[int]) -> None:
        stacks = stacks[: CONSTANTS["MAX_WANTED"]]
        self._write("wanted_stacks", np.array(stacks, np.uint64).tobytes())
        self._write_word("wanted_count", len(stacks))

    def devices(self, header: Header) -> dict[str, AllocatorTotals]:
        """Return the totals by device and reset their extremes. Call this once a reading."""
        found, offset = {}, place_of(DEVICE, "round")[0]
        data = self.read(header.devices, header.devices_used * DEVICE.itemsize)
        for index, raw in enumerate(np.frombuffer(data, DEVICE)):
            own = dict(zip(DEVICE.names or (), raw.item(), strict=True))
            if not own["name"]:
                continue
            is_idle = own["round_seen"] != own["round"]
            low, high = (own["allocated"],) * 2 if is_idle else (own["lowest"], own["highest"])
            name = proc.printable(self.text(header, own["name"]))
            share = own["millionths_allowed"] / 1e6
            found[name] = AllocatorTotals(low, high, own["reserved"], share)
            with contextlib.suppress(OSError):  # Write access may be denied.
                address = header.devices + index * DEVICE.itemsize + offset
                self._write_at(address, struct.pack("<Q", own["round"] + 1))
        return found

    def take_trough(self, header: Header) -> int | None:
        """Return the least anonymous memory that the process saw since the last call."""
        if header.trough:
            with contextlib.suppress(OSError):  # Write access may be denied.
                self._write_word("trough", 0)
                return header.trough
        return None

    def text(self, header: Header, offset: int) -> bytes:
        if offset not in self._texts:
            data = self._host.pread(self._memory, 4096, header.text + offset)
            self._texts[offset] = data.partition(b"\0")[0]
        return self._texts[offset]

    def frame(self, header: Header, index: int) -> tuple[bytes, int, bytes, bool]:
        """Return the file, the line, the function, and whether it is the user's."""
        data = self.read(header.frames + index * FRAME.itemsize, FRAME.itemsize)
        frame = np.frombuffer(data, FRAME)[["file", "function", "line", "is_user"]]
        file, function, line, is_user = frame.item()
        return self.text(header, file), line, self.text(header, function), bool(is_user)

    def ask(
        self, request_path: str, reply_path: str, seconds: int, is_traced_run: bool = False
    ) -> None:
        """Ask for a snapshot, which may take `seconds` of CPU time."""
        self._write("request_path", request_path.encode())
        self._write("reply_path", reply_path.encode())
        self._write_word("is_traced_run", is_traced_run)
        self._write_word("ask", seconds)
        self.request_check()

    def begin_survey(self) -> int:
        """Have the sampler note reused memory. Return the `survey_begun` that confirms it."""
        number = time.monotonic_ns()
        self._write_word("survey", number)
        self.request_check()
        return number

    def prepare_copy(self, space: AddressSpace, plain: list[Span], most_inherited: int) -> None:
        """Send the ranges and limits for the next snapshot. `plain` is what a survey found."""
        # The sampler restores the last range first.
        heap = sorted(space.to_restore, key=lambda s: (s.has_huge_pages, s.end - s.start))
        heap = heap[-CONSTANTS["MAX_RANGES"] :]
        header = self.header()
        for name, address, spans in ("plain", header.plain, plain), ("heap", header.heap, heap):
            if spans:
                self._write_at(address, np.array(spans, np.uint64).tobytes())
            self._write_word(f"{name}_count", len(spans))
        self._write_word("most_left_out", space.most_left_out)
        self._write_word("most_inherited", most_inherited)
        self._write_word("copy_pid", 0)

    def pace(self, most_faults: int) -> None:
        """Have the job wait while its page faults exceed `most_faults`. Zero lifts the limit."""
        with self._open:
            self._write_word("pace_heartbeat", time.monotonic_ns())
            self._write_word("most_faults", most_faults)

    def request_check(self) -> None:
        """Make the job check for requests at its next new object, or else maybe sample it."""
        self._write_word("object_countdown", 0)

    def withdraw(self) -> None:
        self._write_word("ask", 0)
        self._write_word("survey", 0)

    def order(self, cure: Cure) -> None:
        self._write_word("cure", _CURES[cure])

    def await_last_error(self) -> None:
        self._write_word("cure", CONSTANTS["CURE_AWAIT_LAST_ERROR"])
        self.request_check()

    def name_job(self, packages: list[str], console_script: str) -> None:
        names = {"job_packages": "\0".join(packages), "console_script": console_script}
        for field, name in names.items():
            self._write(field, name.encode()[: place_of(HEADER, field)[1] - 2])
        self._write_word("knows_job", 1)

    def beat(self, value: int) -> None:
        """Write the heartbeat. An attachment lasts while it changes, and 0 ends it."""
        self._write_word("heartbeat", value)

    def offer_old_blocks(self, blocks: list[tuple[int, int]]) -> None:
        """Have the sampler track these (address, size) blocks, which predate it, as samples."""
        blocks = blocks[: CONSTANTS["MAX_OLD_BLOCKS"]]
        self._write("old_blocks", np.array(blocks, np.uint64).tobytes())
        self._write_word("old_blocks_offered", len(blocks))
        self.request_check()

    def offer_black_box(self, path: str) -> None:
        self._write("box_path", path.encode())

    def allow_syscalls(self, may_make_syscalls: bool) -> None:
        """Allow or forbid system calls that the job does not make itself."""
        self._write_word("may_make_syscalls", may_make_syscalls)

    def mark_short_lived(self, classes: int) -> None:
        """Have the size classes in this bit mask sampled coarsely."""
        self._write_word("short_lived_classes", classes)

    def _write_word(self, field: str, value: int) -> None:
        self._write(field, struct.pack("<Q", value))

    def _write(self, field: str, data: bytes) -> None:
        offset, size = place_of(HEADER, field)
        self._write_at(self._address + offset, data[:size].ljust(size, b"\0"))

    def _write_at(self, address: int, data: bytes) -> None:
        try:
            self._host.pwrite(self._memory, data, address)
        except OSError as error:
            if error.errno != errno.EINVAL:
                raise
            self.header()  # gVisor takes writes only by pid, so check for an exec first.
            self._host.write_by_pid(self._pid, data, address)

"""The bytes of a recording file: a header, then checksummed frames of one event each."""

import contextlib
import struct
import zlib
from collections.abc import Iterator
from typing import BinaryIO, TypeVar

import msgspec

from stanch.recording import MAGIC
from stanch.recording.events import Event, HolderNode, OnDevice, Snapshot

FORMAT_VERSION = 1
HEADER = struct.Struct("<8sI")
_FRAME = struct.Struct("<II")

_LARGEST_FRAME = 64 << 20
_DEEPEST_PATH = 64

_Decoded = TypeVar("_Decoded")


class _Times(msgspec.Struct):
    """Only the times of an event. Skipping the other fields makes decoding many times faster."""

    time: float = 0
    unix_time: float | None = None


_encoder = msgspec.msgpack.Encoder()
_of_events = msgspec.msgpack.Decoder(Event)
_of_times = msgspec.msgpack.Decoder(_Times)


class DamagedError(Exception):
    """A complete frame is invalid, which a write that was merely cut short cannot explain."""


def header() -> bytes:
    return HEADER.pack(MAGIC, FORMAT_VERSION)


def encode(event: Event) -> bytes:
    body = _encoder.encode(event)
    return _FRAME.pack(len(body), zlib.crc32(body)) + body


def _is_tree(nodes: list[HolderNode]) -> bool:
    """Return whether the nodes form a shallow tree, since a cycle would hang the diagnosis."""
    depths: dict[int | None, int] = {None: 0}
    for node in nodes:
        if node.key in depths or depths.get(node.parent, _DEEPEST_PATH) >= _DEEPEST_PATH:
            return False
        depths[node.key] = depths[node.parent] + 1
    return True


def _frames(
    file: BinaryIO, decoder: "msgspec.msgpack.Decoder[_Decoded]"
) -> Iterator[tuple[int, _Decoded]]:
    """Yield each frame's offset and decoded body. An incomplete last frame is dropped."""
    offset = file.seek(HEADER.size)
    while len(head := file.read(_FRAME.size)) == _FRAME.size:
        size, checksum = _FRAME.unpack(head)
        if size > _LARGEST_FRAME:
            raise DamagedError(offset)
        if len(body := file.read(size)) < size:
            return
        if zlib.crc32(body) != checksum:
            raise DamagedError(offset)
        try:
            yield offset, decoder.decode(body)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            raise DamagedError(offset) from None
        offset += _FRAME.size + size


def decode(file: BinaryIO) -> Iterator[Event]:
    """Yield the events after the header."""
    for offset, event in _frames(file, _of_events):
        inner = event.event if isinstance(event, OnDevice) else event
        if isinstance(inner, Snapshot) and not _is_tree(inner.nodes):
            raise DamagedError(offset)
        yield event


def span_of(file: BinaryIO) -> tuple[float, float]:
    """Return the Unix times of the recording's start and of its latest event."""
    events = (event for _, event in _frames(file, _of_times))
    began, seconds = next(events, _Times()).unix_time, 0.0
    if began is None:
        raise DamagedError(HEADER.size)
    with contextlib.suppress(DamagedError):
        for event in events:
            seconds = max(seconds, event.time)
    return began, began + seconds

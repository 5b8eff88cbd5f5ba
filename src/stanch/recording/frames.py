"""The bytes of a recording file: a header, then checksummed frames of one event each."""

import struct
import zlib
from collections.abc import Iterator

import msgspec

from stanch.recording.events import Event, HolderNode, OnDevice, Snapshot

FORMAT_VERSION = 1
MAGIC = b"\x89stanch\n"
HEADER = struct.Struct("<8sI")
_FRAME = struct.Struct("<II")

_LARGEST_FRAME = 64 << 20
_DEEPEST_PATH = 64

_encoder = msgspec.msgpack.Encoder()
_decoder = msgspec.msgpack.Decoder(Event)


class DamagedError(Exception):
    """A whole frame fails its checksum, which a write cut short does not cause."""


def header() -> bytes:
    return HEADER.pack(MAGIC, FORMAT_VERSION)


def encode(event: Event) -> bytes:
    body = _encoder.encode(event)
    return _FRAME.pack(len(body), zlib.crc32(body)) + body


def _is_tree(nodes: list[HolderNode]) -> bool:
    """A cycle would send the diagnosis round for ever."""
    depths: dict[int | None, int] = {None: 0}
    for node in nodes:
        if node.key in depths or depths.get(node.parent, _DEEPEST_PATH) >= _DEEPEST_PATH:
            return False
        depths[node.key] = depths[node.parent] + 1
    return True


def decode(data: bytes) -> Iterator[Event]:
    """Yield the events after the header. A torn tail is dropped."""
    view, offset = memoryview(data), HEADER.size
    while offset + _FRAME.size <= len(view):
        size, checksum = _FRAME.unpack_from(view, offset)
        body = view[offset + _FRAME.size : offset + _FRAME.size + size]
        if size > _LARGEST_FRAME:
            raise DamagedError(offset)
        if len(body) < size:
            return
        if zlib.crc32(body) != checksum:
            raise DamagedError(offset)
        try:
            event = _decoder.decode(body)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            raise DamagedError(offset) from None
        inner = event.event if isinstance(event, OnDevice) else event
        if isinstance(inner, Snapshot) and not _is_tree(inner.nodes):
            raise DamagedError(offset)
        yield event
        offset += _FRAME.size + size

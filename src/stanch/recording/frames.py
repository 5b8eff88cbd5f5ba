"""The bytes of a recording file: a header, then checksummed frames of one event each."""

import struct
import zlib
from collections.abc import Iterator

import msgspec

from stanch.recording.events import Event

FORMAT_VERSION = 1
MAGIC = b"\x89stanch\n"
HEADER = struct.Struct("<8sI")
_FRAME = struct.Struct("<II")

_encoder = msgspec.msgpack.Encoder()
_decoder = msgspec.msgpack.Decoder(Event)


class DamagedError(Exception):
    """A whole frame fails its checksum, which a write cut short does not cause."""


def header() -> bytes:
    return HEADER.pack(MAGIC, FORMAT_VERSION)


def encode(event: Event) -> bytes:
    body = _encoder.encode(event)
    return _FRAME.pack(len(body), zlib.crc32(body)) + body


def decode(data: bytes) -> Iterator[Event]:
    """Yield the events after the header. A torn tail is dropped."""
    view, offset = memoryview(data), HEADER.size
    while offset + _FRAME.size <= len(view):
        size, checksum = _FRAME.unpack_from(view, offset)
        body = view[offset + _FRAME.size : offset + _FRAME.size + size]
        if len(body) < size:
            return
        if zlib.crc32(body) != checksum:
            raise DamagedError(offset)
        try:
            yield _decoder.decode(body)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            raise DamagedError(offset) from None
        offset += _FRAME.size + size

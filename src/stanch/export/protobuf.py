"""Writes Protocol Buffers without the protobuf library, since frameworks pin its version."""

import struct


class Single(float):
    """A value for a 32-bit `float` field. A plain Python float is written as a `double`."""


Field = tuple[int, int | float | bytes]


def _varint(number: int) -> bytes:
    encoded = bytearray()
    while number > 0x7F:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*encoded, number])


def _field(number: int, value: int | float | bytes) -> bytes:
    if isinstance(value, bytes):
        return _varint(number << 3 | 2) + _varint(len(value)) + value
    if isinstance(value, Single):
        return _varint(number << 3 | 5) + struct.pack("<f", value)
    if isinstance(value, float):
        return _varint(number << 3 | 1) + struct.pack("<d", value)
    return _varint(number << 3) + _varint(max(0, value))


def message(*fields: Field) -> bytes:
    return b"".join(_field(*field) for field in fields)

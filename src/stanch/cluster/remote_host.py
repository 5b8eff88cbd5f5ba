"""A Host on a Ray node.

Each call costs a round trip, so a reading starts with a single trip that fetches all the reads that
the last two readings both made.
"""

import contextlib
import os
import time
import zlib
from collections.abc import Iterator
from typing import Any, cast

import msgspec

from stanch.cluster.link import Link, UnreachableError
from stanch.collect.system.host import Host

Call = tuple[str, tuple[Any, ...]]
_READS = (
    *("read", "read_each", "read_at", "pread", "table"),
    *("names", "sizes", "space", "descriptor_count"),
)
_SMALLEST_TABLE = 64 * 1024
_SECONDS_OF_A_TRIP = 0.001  # This is Ray's own CPU time, at both ends.


class _Proxy:
    def __init__(self, link: Link, node: str) -> None:
        self._link, self._node = link, node
        self._cost = 0.0
        self._is_lost = False
        self._tables: dict[int, bytearray] = {}
        self._fetched: dict[Call, tuple[int, Any]] = {}
        self._this_round: dict[Call, None] = {}
        self._last_round: dict[Call, None] = {}
        self._usual: list[Call] = []

    def __getattr__(self, name: str) -> Any:
        return lambda *arguments: self._call((name, arguments))

    def pread(self, descriptor: int, size: int, offset: int) -> Any:
        name = "table" if size >= _SMALLEST_TABLE else "pread"
        return self._call((name, (descriptor, size, offset)))

    def close(self, descriptor: int) -> None:
        self._tables.pop(descriptor, None)
        self._call(("close", (descriptor,)))

    def cost(self) -> float:
        return time.thread_time() + self._cost

    @contextlib.contextmanager
    def round(self) -> Iterator[None]:
        self._this_round = {}
        self._fetched = dict(zip(self._usual, self._send(self._usual), strict=True))
        try:
            yield
        finally:
            self._usual = [call for call in self._this_round if call in self._last_round]
            self._last_round, self._this_round, self._fetched = self._this_round, {}, {}

    def _call(self, call: Call) -> Any:
        if call[0] in _READS:
            self._this_round[call] = None
        elif call[0] == "close":  # The next file to be opened may get the same descriptor.
            self._fetched = {c: r for c, r in self._fetched.items() if c[1][0] != call[1][0]}
        code, result = self._fetched.pop(call) if call in self._fetched else self._send([call])[0]
        if code:
            raise OSError(code, os.strerror(code))
        return result

    def _send(self, calls: list[Call]) -> list[tuple[int, Any]]:
        if self._is_lost:
            raise UnreachableError("it was lost")
        try:
            reply = self._link.ask("run", self._node, msgspec.msgpack.encode(calls))
        except UnreachableError:
            self._is_lost = True
            raise
        results, cost = msgspec.msgpack.decode(zlib.decompress(reply))
        self._cost += cost + _SECONDS_OF_A_TRIP
        return [
            (code, self._patched(arguments[0], *result) if name == "table" and not code else result)
            for (name, arguments), (code, result) in zip(calls, results, strict=True)
        ]

    def _patched(self, descriptor: int, length: int, blocks: dict[int, bytes]) -> bytes:
        table = self._tables.setdefault(descriptor, bytearray())
        del table[length:]
        table.extend(bytes(length - len(table)))
        for start, block in blocks.items():
            table[start : start + len(block)] = block
        return bytes(table)


def remote_host(link: Link, node: str) -> Host:
    return cast(Host, _Proxy(link, node))

"""The actor on each node. It runs calls to collect/system/host.py, and decides nothing."""

from __future__ import annotations

import errno
import time
import zlib
from typing import Any

import msgpack

_BLOCK = 1024


class Agent:
    def __init__(self, host_source: str) -> None:
        names: dict[str, Any] = {"__name__": "stanch_host"}
        exec(host_source, names)
        self._host = names["LOCAL"]
        self._tables: dict[int, bytes] = {}  # the last table read, by descriptor

    def run(self, request: bytes) -> bytes:
        started = time.thread_time()
        results = [self._result(*call) for call in msgpack.unpackb(request, use_list=False)]
        return zlib.compress(msgpack.packb([results, time.thread_time() - started]), 1)

    def _result(self, name: str, arguments: tuple[Any, ...]) -> tuple[int, Any]:
        try:
            if name == "table":
                return 0, self._changes(*arguments)
            if name == "close":
                self._tables.pop(arguments[0], None)
            return 0, getattr(self._host, name)(*arguments)
        except Exception as error:
            return getattr(error, "errno", None) or errno.EIO, None

    def _changes(self, descriptor: int, size: int, offset: int) -> tuple[int, dict[int, bytes]]:
        """Return a sample table's length and only the blocks that changed, which are few."""
        old = self._tables.get(descriptor, b"")
        new = self._tables[descriptor] = self._host.pread(descriptor, size, offset)
        blocks = ((start, new[start : start + _BLOCK]) for start in range(0, len(new), _BLOCK))
        return len(new), {start: b for start, b in blocks if b != old[start : start + _BLOCK]}

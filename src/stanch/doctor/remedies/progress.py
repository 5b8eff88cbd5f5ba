"""Tells whether a restarted job goes on from what it saved, or starts over.

To go on, an attempt must read something that the previous one wrote. A second build of the sampler
sees whether it opens such a file. A checkpoint that is loaded over the network cannot be seen.
"""

import contextlib
import fcntl
import os
import time
from collections.abc import Iterable

import psutil

from stanch.errors import StanchError
from stanch.supervise.command import SAMPLER, preloadable

_RESUMING_SAMPLER = SAMPLER.with_name("libstanch-resuming.so")
_SECONDS_BETWEEN_LOOKS = 10


def _is_connected_elsewhere(pids: Iterable[int]) -> bool:
    connections = []
    for pid in pids:
        with contextlib.suppress(psutil.Error):
            connections += psutil.Process(pid).net_connections("tcp")
    own = {connection.laddr for connection in connections}
    return any(connection.raddr and connection.raddr not in own for connection in connections)


class Progress:
    def __init__(self, first_began: float) -> None:
        """`first_began` is the Unix time at which the first attempt began."""
        self.may_save_elsewhere = False
        self._began_ns = int(first_began * 1e9)
        self._mark: int | None = None  # The sampler writes to this memfd when it sees a load.
        self._next_look = 0.0

    def watching(self, environment: dict[bytes, bytes]) -> dict[bytes, bytes]:
        """Return the environment for a new attempt, with the sampler that sees it load."""
        if self._mark is not None:
            os.close(self._mark)
        last_began, self._began_ns, self._mark = self._began_ns, time.time_ns(), None
        ours, preload = preloadable(SAMPLER), environment.get(b"LD_PRELOAD", b"")
        if not preload.startswith(ours):
            return environment
        try:
            preload = preloadable(_RESUMING_SAMPLER) + preload.removeprefix(ours)
            self._mark = mark = os.memfd_create("stanch", os.MFD_ALLOW_SEALING | os.MFD_CLOEXEC)
        except (OSError, StanchError):
            return environment
        fcntl.fcntl(mark, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK)
        last = b"%d %d /proc/%d/fd/%d" % (last_began, self._began_ns, os.getpid(), mark)
        return environment | {b"LD_PRELOAD": preload, b"STANCH_LAST_ATTEMPT": last}

    def look_at(self, pids: Iterable[int], now: float, is_saving: bool) -> None:
        if not self.may_save_elsewhere and (is_saving or now >= self._next_look):
            self._next_look = now + _SECONDS_BETWEEN_LOOKS
            self.may_save_elsewhere = _is_connected_elsewhere(pids)

    @property
    def has_read_nothing(self) -> bool:
        """Whether this attempt has opened no file that the previous one wrote.

        It is False for the first attempt, and whenever the answer is unknown.
        """
        return self._mark is not None and not os.fstat(self._mark).st_size

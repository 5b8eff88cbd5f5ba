"""Whether anything still writes to a recording that has no end."""

import contextlib
import os
import time
import zlib
from pathlib import Path

from stanch.recording.recording import Recording

_LONGEST_SILENCE_SECONDS = 30  # of a doctor that still runs


def pid_space() -> int:
    """The same for processes that know each other by the same pids. It is 0 if unknown."""
    with contextlib.suppress(OSError):
        boot = Path("/proc/sys/kernel/random/boot_id").read_bytes()
        return zlib.crc32(boot + os.readlink(b"/proc/self/ns/pid"))
    return 0


def has_lost_its_doctor(recording: Recording) -> bool:
    """Where its process cannot be seen, only silence shows it."""
    space, pid = recording.start.doctor or (0, 0)
    if space and space == pid_space() and pid > 0:
        with contextlib.suppress(PermissionError, OverflowError):
            try:
                os.kill(pid, 0)
            except ProcessLookupError:
                return True
    return time.time() > recording.start.unix_time + recording.last_read + _LONGEST_SILENCE_SECONDS

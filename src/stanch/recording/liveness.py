"""Tells whether a doctor still writes to a recording that has no End event."""

import contextlib
import os
import time
import zlib
from pathlib import Path

from stanch.recording.recording import Recording

_LONGEST_SILENCE_SECONDS = 30  # A running doctor records a reading at least this often.


def pid_space() -> int:
    """Return a number that identifies this boot and pid namespace, or 0 if they are unknown."""
    with contextlib.suppress(OSError):
        boot = Path("/proc/sys/kernel/random/boot_id").read_bytes()
        return zlib.crc32(boot + os.readlink(b"/proc/self/ns/pid"))
    return 0


def has_lost_its_doctor(recording: Recording) -> bool:
    """Return whether the doctor has gone, judging by its pid if visible, or else by its silence."""
    space, pid = recording.start.doctor or (0, 0)
    if space and space == pid_space() and pid > 0:
        with contextlib.suppress(PermissionError, OverflowError):
            try:
                os.kill(pid, 0)
            except ProcessLookupError:
                return True
    return time.time() > recording.start.unix_time + recording.last_read + _LONGEST_SILENCE_SECONDS

"""Tells a signal sent to stanch alone from one sent to its whole process group.

The job has already had the second kind, and must not get it twice. Nothing in a signal
says which it was, so a `cat` with its signals blocked sits in the group to show which it got.
"""

import contextlib
import os
import select
import subprocess
import sys
import time
from pathlib import Path

_DELIVERY_SECONDS = 0.02
_ANSWER_SECONDS = 5
# gVisor does not show another process's pending signals, so there the helper is asked.
_TELLER = """
import os, signal
while number := os.read(0, 1):
    os.write(1, b"y" if signal.sigtimedwait(set(number), 0) else b"n")
"""


def _start(*command: str) -> subprocess.Popen[bytes] | None:
    try:  # The helper ends by itself when stanch does, as its input closes.
        pipe, quiet = subprocess.PIPE, subprocess.DEVNULL
        return subprocess.Popen(command, 0, stdin=pipe, stdout=pipe, stderr=quiet, env={})
    except OSError:
        return None


def _pending_in(pid: int | None) -> int | None:
    try:
        status = Path(f"/proc/{pid}/status").read_text()
        return int(status.split("ShdPnd:")[1].split()[0], 16)
    except (OSError, IndexError):
        return None


class GroupSignals:
    def __init__(self) -> None:
        """Start the helper, which inherits the signals that the caller must have blocked."""
        self._heard = 0
        self._must_ask = _pending_in(os.getpid()) is None
        command = [sys.executable, "-ISc", _TELLER] if self._must_ask else ["/bin/cat"]
        self._process = _start(*command)

    @property
    def pid(self) -> int | None:
        return self._process.pid if self._process else None

    def heard(self, number: int) -> bool:
        time.sleep(_DELIVERY_SECONDS)
        if self._must_ask:
            return self._ask(number)
        if _pending_in(self.pid):  # A pending signal cannot be cleared, so start a new helper.
            successor = _start("/bin/cat")
            self._heard |= _pending_in(self.pid) or 0
            self.close()
            self._process = successor
        bit = 1 << number - 1
        heard, self._heard = bool(self._heard & bit), self._heard & ~bit
        return heard

    def _ask(self, number: int) -> bool:
        process = self._process
        with contextlib.suppress(OSError):
            if process and process.stdin and process.stdout:
                process.stdin.write(bytes([number]))
                if select.select([process.stdout], [], [], _ANSWER_SECONDS)[0]:
                    return process.stdout.read(64).endswith(b"y")
        return False

    def close(self) -> None:
        if self._process:
            self._process.kill()
            self._process.communicate()

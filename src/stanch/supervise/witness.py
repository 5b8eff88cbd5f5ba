"""Tells a signal sent to stanch alone from one sent to its whole process group.

The job has already had the second kind, and must not get it twice. Nothing in a signal
says which it was, so a `cat` with its signals blocked sits in the group as a witness.
"""

import subprocess
import time
from pathlib import Path

_DELIVERY_SECONDS = 0.02


class Witness:
    def __init__(self) -> None:
        """The caller has blocked the signals of interest; the witness inherits that."""
        self._heard = 0
        self._process = self._start()

    @staticmethod
    def _start() -> subprocess.Popen[bytes] | None:
        try:  # it ends by itself when stanch does, as its input closes
            quiet = subprocess.DEVNULL
            return subprocess.Popen(
                ["/bin/cat"], stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, env={}
            )
        except OSError:
            return None

    @property
    def pid(self) -> int | None:
        return self._process.pid if self._process else None

    def _pending(self) -> int:
        try:
            status = Path(f"/proc/{self.pid}/status").read_text()
            return int(status.split("ShdPnd:")[1].split()[0], 16)
        except (OSError, IndexError):
            return 0

    def heard(self, number: int) -> bool:
        time.sleep(_DELIVERY_SECONDS)
        if self._pending():  # a pending signal cannot be cleared, so start afresh
            successor = self._start()
            self._heard |= self._pending()
            self.close()
            self._process = successor
        bit = 1 << number - 1
        heard, self._heard = bool(self._heard & bit), self._heard & ~bit
        return heard

    def close(self) -> None:
        if self._process:
            self._process.kill()
            self._process.communicate()

"""Text that is safe for a terminal, and lines on stderr that can never fail the run."""

import contextlib
import os
import select
import stat
import sys

from stanch.outbox import Outbox

_SECONDS_AT_THE_END = 5


def plain(text: str) -> str:
    """Escape control characters, since paths, names and source lines come from the user."""
    return "".join(
        char if char.isprintable() else char.encode("unicode_escape").decode() for char in text
    )


def _to_a_fresh_line() -> str:
    """Return the text that leaves any progress bar's line. For a pipe that cannot be known."""
    if os.isatty(2):  # A screen's width of spaces wraps only if the line has something on it.
        return " " * os.get_terminal_size(2).columns + "\r"
    status = os.fstat(2)
    if stat.S_ISREG(status.st_mode) and status.st_size:
        with contextlib.suppress(OSError), open("/proc/self/fd/2", "rb") as log:
            return "" if os.pread(log.fileno(), 1, status.st_size - 1) == b"\n" else "\n"
    return ""


def say(text: str) -> None:
    with contextlib.suppress(OSError, ValueError, AttributeError):  # stderr may be closed or None.
        sys.stderr.write(f"{_to_a_fresh_line()}stanch: {plain(text)}\n")
        sys.stderr.flush()


def _write_through(text: str) -> None:
    """Write to stderr without Python's buffer, whose lock a blocked thread would hold at exit."""
    data = (_to_a_fresh_line() + text).encode(sys.stderr.encoding, "backslashreplace")
    while data:
        select.select([], [2], [])  # The job may have made stderr non-blocking.
        with contextlib.suppress(BlockingIOError):
            data = data[os.write(2, data) :]


class Log:
    """The doctor's stderr. If nobody reads it, the text is queued and the doctor goes on."""

    def __init__(self) -> None:
        self._outbox = Outbox()
        self._is_read = True

    def write(self, text: str) -> None:
        if sys.stderr is not None:  # Without a stderr, descriptor 2 may be some other file.
            self._outbox.put(lambda: _write_through(text), len(text))

    def say(self, text: str) -> None:
        self.write(f"stanch: {plain(text)}\n")

    def flush(self) -> None:
        self._is_read = self._is_read and self._outbox.flush(_SECONDS_AT_THE_END)

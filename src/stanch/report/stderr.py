"""Text that is safe for a terminal, and lines on stderr that can never fail the run."""

import contextlib
import os
import stat
import sys


def plain(text: str) -> str:
    """Paths, names and source lines are the user's: control characters stay visible text."""
    return "".join(
        char if char.isprintable() else char.encode("unicode_escape").decode() for char in text
    )


def _to_a_fresh_line() -> str:
    """The job may be in the middle of a progress bar. Of a pipe, nothing is known."""
    if os.isatty(2):  # a screen's width of spaces wraps only if the line has something on it
        return " " * os.get_terminal_size(2).columns + "\r"
    status = os.fstat(2)
    if stat.S_ISREG(status.st_mode) and status.st_size:
        with contextlib.suppress(OSError), open("/proc/self/fd/2", "rb") as log:
            return "" if os.pread(log.fileno(), 1, status.st_size - 1) == b"\n" else "\n"
    return ""


def say(text: str) -> None:
    with contextlib.suppress(OSError, ValueError, AttributeError):  # closed or absent
        sys.stderr.write(f"{_to_a_fresh_line()}stanch: {plain(text)}\n")
        sys.stderr.flush()

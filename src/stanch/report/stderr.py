"""Text that is safe for a terminal, and lines on stderr that can never fail the run."""

import contextlib
import sys


def plain(text: str) -> str:
    """Paths, names and source lines are the user's: control characters stay visible text."""
    return "".join(
        char if char.isprintable() else char.encode("unicode_escape").decode() for char in text
    )


def say(text: str) -> None:
    with contextlib.suppress(OSError, ValueError, AttributeError):  # closed or absent
        sys.stderr.write(f"stanch: {plain(text)}\n")
        sys.stderr.flush()

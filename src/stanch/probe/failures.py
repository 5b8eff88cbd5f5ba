"""Counts the exceptions that the probe survives, so that a broken inspector is noticed.

An inspector reads a library's private state, which any upgrade may change. The snapshot goes on
without that one answer, and the report says what failed.
"""

from __future__ import annotations

from types import TracebackType

_PACKAGE = __name__.rpartition(".")[0] + "."
counts: dict[str, int] = {}  # Each key is a result of `describe`.


def describe(error: BaseException) -> str:
    """Return the error's type and place in the probe. Its message may quote the user's data."""
    places, trace = ["?"], error.__traceback__
    while trace:
        frame, trace = trace.tb_frame, trace.tb_next
        module = str(frame.f_globals.get("__name__"))
        if module.startswith(_PACKAGE):
            places.append(f"{module[len(_PACKAGE) :]}.{frame.f_code.co_name}")
    inspectors = [place for place in places if place.startswith("inspectors.")]
    return f"{type(error).__name__} in {inspectors[0] if inspectors else places[-1]}"


def count(error: BaseException) -> None:
    failure = describe(error)
    counts[failure] = counts.get(failure, 0) + 1


class Counted:
    """Acts like `contextlib.suppress(Exception)`, but counts what it suppresses."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, error: BaseException | None, __: TracebackType | None) -> bool:
        if isinstance(error, Exception):
            count(error)
        return isinstance(error, Exception)

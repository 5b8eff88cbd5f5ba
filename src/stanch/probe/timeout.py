"""Runs the job's code in the copy, where it may raise or wait on a lock for ever."""

from __future__ import annotations

import signal
from typing import Callable, TypeVar

Result = TypeVar("Result")


class OutOfTime(BaseException):
    pass


def _interrupt(*_: object) -> None:
    raise OutOfTime


def attempt(action: Callable[[], Result], seconds: float) -> Result | None:
    """Return what the action returns, or None if it fails or takes too long."""
    signal.signal(signal.SIGALRM, _interrupt)
    try:
        try:
            # It repeats because a finalizer swallows the exception.
            signal.setitimer(signal.ITIMER_REAL, seconds, 0.5)
            return action()
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
    except BaseException:
        return None


def die_after(seconds: float) -> None:
    """For native calls, which no exception can interrupt."""
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.setitimer(signal.ITIMER_REAL, seconds)

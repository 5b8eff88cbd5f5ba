"""Runs the job's code in the copy, where it may raise or wait on a lock for ever."""

from __future__ import annotations

# On Python 3.7, the wrappers in `signal` leave a cycle that holds their callers' frames. Those
# refer to objects of the job, which a release would then fail to free.
import _signal as signal  # type: ignore[import-not-found]
from time import process_time
from typing import Callable, TypeVar

from . import failures

Result = TypeVar("Result")
_CHECK_SECONDS = 0.5
_LEAST_WORK_SECONDS = 0.002  # An action that does less between two checks is blocked.


class OutOfTime(BaseException):
    pass


def attempt(action: Callable[[], Result], seconds: float) -> Result | None:
    """Return what the action returns, or None if it fails or takes too long.

    On a busy machine the action gets `seconds` of CPU time, for as long as it keeps working.
    """
    used = [process_time()]

    def check(*_: object) -> None:
        used.append(process_time())
        if used[-1] - used[0] > seconds or used[-1] - used[-2] < _LEAST_WORK_SECONDS:
            raise OutOfTime

    signal.signal(signal.SIGALRM, check)
    try:
        try:
            # Another reason for the timer to repeat is that a finalizer swallows the exception.
            signal.setitimer(signal.ITIMER_REAL, seconds, _CHECK_SECONDS)
            return action()
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
    except OutOfTime:
        return None
    except BaseException as error:
        failures.count(error)
        return None


def die_after(seconds: float) -> None:
    """End the copy after this time. It is for native calls, which no exception can interrupt."""
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.setitimer(signal.ITIMER_REAL, seconds)

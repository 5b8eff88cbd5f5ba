"""Keeps a shell's job control working with stanch between the shell and the job.

The shell sees only stanch, so stanch stops when the job does. A job that calls `setpgrp` still gets
the terminal, since without stanch it would lead its group already and nothing would change.
"""

import contextlib
import os
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator

_WANTS_TERMINAL = {signal.SIGTTIN, signal.SIGTTOU}
# This script wakes a stopped stanch if someone continues or kills only the job.
_WAKER = """
import os, signal, sys, time
stanch, job, stopped = map(int, sys.argv[1:])
while os.getppid() == stanch:
    with open(f"/proc/{job}/stat", "rb") as stat:
        if stat.read().rpartition(b")")[2].split()[0] not in b"Tt":
            os.kill(stopped, signal.SIGCONT)
    time.sleep(0.2)
"""


@contextlib.contextmanager
def _terminal() -> Iterator[int | None]:
    try:
        descriptor = os.open("/dev/tty", os.O_RDWR | os.O_NONBLOCK)
    except OSError:
        yield None
        return
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _pass_terminal(holder: int, receiver: int) -> bool:
    """Pass the terminal from one process group to another, if the first has it."""
    with _terminal() as terminal, contextlib.suppress(OSError):
        if terminal is not None and os.tcgetpgrp(terminal) == holder:
            os.tcsetpgrp(terminal, receiver)
            return True
    return False


def _stop_by(number: int, whole_group: bool) -> None:
    """Stop stanch until it is continued, by the given signal, which the shell tells its user."""
    if number == signal.SIGSTOP:
        os.kill(os.getpid(), number)
        return
    usual = signal.signal(number, signal.SIG_DFL)
    os.kill(0 if whole_group else os.getpid(), number)
    mask = signal.pthread_sigmask(signal.SIG_UNBLOCK, {number})
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    signal.signal(number, usual)


class JobControl:
    """Mirrors the job's stops. In its methods, `job` is the pid of the job's main process."""

    def __init__(self, start_helper: Callable[[Callable[[], int]], int]) -> None:
        self._start_helper = start_helper
        self._waker: subprocess.Popen[bytes] | None = None
        self._is_stop_awaited = False

    def note(self, number: int) -> None:
        """Note a signal that stanch received."""
        if number in (signal.SIGTSTP, signal.SIGCONT):
            self._is_stop_awaited = number == signal.SIGTSTP

    def is_waker(self, pid: int) -> bool:
        return self._waker is not None and pid == self._waker.pid

    @staticmethod
    def has_split_off(job: int) -> bool:
        """Return whether the job has left stanch's group, which it would lead without stanch."""
        return os.getpgrp() == os.getpid() and os.getpgid(job) == job

    @staticmethod
    def take_terminal_back(job: int) -> None:
        _pass_terminal(job, os.getpgrp())

    def follow(self, job: int) -> None:
        """If the job is stopped, give it the terminal that it waits for, or stop with it."""
        if signal.sigpending() & {signal.SIGTSTP, signal.SIGCONT}:
            return  # These signals have yet to be passed on.
        changes = os.WSTOPPED | os.WEXITED | os.WNOHANG | os.WNOWAIT
        change = os.waitid(os.P_PID, job, changes)
        if change is None or change.si_code != os.CLD_STOPPED:
            return
        number, has_split_off = change.si_status, self.has_split_off(job)
        if has_split_off and number in _WANTS_TERMINAL and _pass_terminal(os.getpgrp(), job):
            os.killpg(job, signal.SIGCONT)
            return
        with _terminal() as terminal:
            is_watched = terminal is not None or self._is_stop_awaited
        if is_watched:
            self.take_terminal_back(job)
            # The rest of a pipeline would have got the signal too.
            whole_group = has_split_off and number != signal.SIGSTOP
            with self._woken_with(job, -os.getpgrp() if whole_group else os.getpid()):
                _stop_by(number, whole_group)
            if signal.SIGCONT not in signal.sigpending():
                # With no shell above stanch, the kernel dropped the stop, as it would the job's.
                with contextlib.suppress(ChildProcessError):  # Consume the stop, to follow it once.
                    os.waitid(os.P_PID, job, os.WSTOPPED | os.WNOHANG)
                if whole_group and number == signal.SIGTSTP:
                    os.killpg(job, signal.SIGCONT)

    @contextlib.contextmanager
    def _woken_with(self, job: int, stopped: int) -> Iterator[None]:
        """Wake `stopped` (stanch's pid, or its group's negated) if the job resumes or ends."""

        def start() -> int:
            quiet = subprocess.DEVNULL
            self._waker = subprocess.Popen(
                [sys.executable, "-ISc", _WAKER, str(os.getpid()), str(job), str(stopped)],
                stdin=quiet,
                stdout=quiet,
                stderr=quiet,
                start_new_session=True,
            )
            return self._waker.pid

        with contextlib.suppress(OSError):
            self._start_helper(start)
        yield
        if self._waker:
            self._waker.kill()
            self._waker.wait()

"""Runs the job as a shell would, and stands in for it towards whoever started stanch."""

import contextlib
import ctypes
import math
import os
import resource
import signal
import subprocess
import threading
import time
from collections import defaultdict
from collections.abc import Callable

from stanch.collect.system import proc
from stanch.collect.system.host import LOCAL
from stanch.errors import CANNOT_EXECUTE, StanchError
from stanch.supervise.group_signals import GroupSignals
from stanch.supervise.job_control import JobControl

_PR_SET_CHILD_SUBREAPER = 36
_SI_KERNEL = 0x80
_WAIT_FOR_CLONES_TOO = 0x40000000
_GRACE_SECONDS = 10
_EXITS_REMEMBERED = 1000
_ENDS_JOBS = {signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM}
_FROM_TERMINAL = {signal.SIGINT, signal.SIGQUIT, signal.SIGWINCH}
_PASSED_ON = {
    *(*_ENDS_JOBS, signal.SIGABRT),
    *(signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM, signal.SIGURG, signal.SIGPWR),
    *(signal.SIGXCPU, signal.SIGWINCH, signal.SIGCONT, signal.SIGTSTP),
    *range(signal.SIGRTMIN, signal.SIGRTMAX + 1),
}


class Supervisor:
    """The parent of the job's main process. Making one starts the job."""

    def __init__(
        self, arguments: list[str], environment: dict[bytes, bytes], restartable: bool = False
    ) -> None:
        """Start the job. Call this before any thread starts, so that all block the signals."""
        self.exits: dict[int, int] = {}  # exit codes of stanch's children and adopted orphans
        self.highest_resident: dict[int, int] = {}  # peak RSS of the children that failed
        self.signalled: set[int] = set()  # the pids that stanch has set out to end
        self.timed_out = False
        self.was_cancelled = False  # A signal from outside the job sets this.
        self.told_at: float | None = None  # when the job was last told to end, since `started`
        self._arguments = arguments
        self._deadline = math.inf
        self._endings: list[tuple[float, int]] = []  # (when, signal) to send to the whole job
        self._helpers: set[int] = set()
        self._helper_lock = threading.Lock()
        self.earlier_pids: set[int] = set()
        inherited = [0, 1]
        with contextlib.suppress(OSError):  # With no /proc, the job runs but is not watched.
            self.earlier_pids = proc.running_pids(LOCAL)
            inherited = [int(name) for name in os.listdir("/proc/self/fd")]
        inherited = [fd for fd in inherited if fd != 2 and _is_inheritable(fd)]
        # Orphans pass to stanch: the job's daemons stay in view, and snapshots get reaped.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        self._usual_mask = signal.pthread_sigmask(signal.SIG_BLOCK, {*_PASSED_ON, signal.SIGCHLD})
        # `stty tostop` must not stop stanch.
        self._usual_ttou = signal.signal(signal.SIGTTOU, signal.SIG_IGN)
        self._usual_files = resource.getrlimit(resource.RLIMIT_NOFILE)
        self.started = time.monotonic()
        self.start(environment)
        if not restartable:  # A pipe must close when the job closes it.
            _release(inherited)
        # The doctor keeps a descriptor for each of the job's processes.
        with contextlib.suppress(OSError, ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (self._usual_files[1],) * 2)
        self.group_signals = GroupSignals()
        self._job_control = JobControl(self.start_helper)

    def start(self, environment: dict[bytes, bytes]) -> None:
        self._endings = []
        try:
            with self._helper_lock:  # The doctor must not see the child before `pid` is set.
                self._process = subprocess.Popen(
                    self._arguments, env=environment, close_fds=False, preexec_fn=self._restore
                )
                self.pid = self._process.pid
        except OSError as error:
            message = f"cannot run {self._arguments[0]}: {error.strerror}"
            raise StanchError(message, CANNOT_EXECUTE) from None
        self.exits.pop(self.pid, None)

    def _restore(self) -> None:
        resource.setrlimit(resource.RLIMIT_NOFILE, self._usual_files)
        signal.signal(signal.SIGTTOU, self._usual_ttou)
        signal.pthread_sigmask(signal.SIG_SETMASK, self._usual_mask)

    def start_helper(self, start: Callable[[], int]) -> int:
        """Start a child of stanch's own, which is not taken for the job's, and return its pid."""
        with self._helper_lock:
            pid = start()
            self._helpers.add(pid)
        return pid

    def await_helper(self, pid: int) -> int:
        while (code := self.exits.get(pid)) is None:
            time.sleep(0.5)
        return code

    def is_helper(self, pid: int) -> bool:
        with self._helper_lock:
            return pid in self._helpers or pid == self.group_signals.pid

    def limit_time(self, seconds: float) -> None:
        """Time out this long after the first start. This and `end_after` are thread-safe."""
        self._deadline = self.started + seconds
        _wake_waiter()

    def end_after(self, seconds: float) -> None:
        moment = time.monotonic() + seconds
        self._endings = [(moment, signal.SIGTERM), (moment + _GRACE_SECONDS, signal.SIGKILL)]
        _wake_waiter()

    def wait(self, on_time_out: Callable[[], None]) -> int:
        """Pass signals on until the job ends. Return its code, negative for a signal."""
        while (code := self._reap()) is None:
            if time.monotonic() >= self._deadline:
                self.timed_out, self._deadline = True, math.inf
                self.told_at = time.monotonic() - self.started
                on_time_out()
                self.end_after(0)
            if self._endings and time.monotonic() >= self._endings[0][0]:
                self._signal_tree(self._endings.pop(0)[1])
            if not self._endings:  # Else stanch stopped the job itself, or must run on to end it.
                self._job_control.follow(self.pid)
            due = min([self._deadline, *(moment for moment, _ in self._endings)])
            patience = min(60, max(0, due - time.monotonic()))
            received = signal.sigtimedwait({*_PASSED_ON, signal.SIGCHLD}, patience)
            if received and received.si_signo in _PASSED_ON:
                self._pass_on(received)
        self._job_control.take_terminal_back(self.pid)
        self._process.returncode = code
        return code

    def _pass_on(self, received: signal.struct_siginfo) -> None:
        number, reached_group = received.si_signo, self._reached_group(received)
        # A signal from the job was meant for the job's parent or for its own group.
        if received.si_pid != self.pid and not self._job_control.is_waker(received.si_pid):
            if reached_group and self._job_control.has_split_off(self.pid):
                self._signal(-self.pid, number)
            elif not reached_group or os.getpgid(self.pid) != os.getpgrp():
                self._signal(self.pid, number)
        self._note_cancellation(received)
        self._job_control.note(number)

    def _note_cancellation(self, received: signal.struct_siginfo) -> None:
        is_ending = received.si_signo in _ENDS_JOBS
        # Under nohup, SIGHUP is ignored, and so cancels nothing.
        if is_ending and signal.getsignal(received.si_signo) != signal.SIG_IGN:
            is_own = received.si_pid in (self.pid, *self.exits, *self._tree())
            if not is_own:
                self.was_cancelled, self.told_at = True, time.monotonic() - self.started

    def end_stragglers(self) -> None:
        """End the job's remaining processes, first with SIGTERM and then with SIGKILL."""
        if not self.timed_out:  # After a timeout, they have had SIGTERM already.
            self._signal_tree(signal.SIGTERM)
        self._await_stragglers()
        self._signal_tree(signal.SIGKILL)
        self._await_stragglers()  # Until they are gone, they hold their ports and devices.
        while received := signal.sigtimedwait(_ENDS_JOBS, 0):
            self._note_cancellation(received)

    def _await_stragglers(self) -> None:
        deadline = time.monotonic() + _GRACE_SECONDS
        while self._tree() and time.monotonic() < deadline:
            signal.sigtimedwait({signal.SIGCHLD}, 0.2)
            self._reap()

    def _reap(self) -> int | None:
        with contextlib.suppress(ChildProcessError):
            while (ended := os.wait4(-1, os.WNOHANG | _WAIT_FOR_CLONES_TOO))[0]:
                pid, status, usage = ended
                if status:
                    self.highest_resident[pid] = usage.ru_maxrss * 1024
                self.exits[pid] = os.waitstatus_to_exitcode(status)
        code = self.exits.get(self.pid)
        for pid in list(self.exits)[:-_EXITS_REMEMBERED]:
            self.exits.pop(pid, None)
        for pid in list(self.highest_resident)[:-_EXITS_REMEMBERED]:
            del self.highest_resident[pid]
        return code

    def _reached_group(self, received: signal.struct_siginfo) -> bool:
        from_terminal = received.si_code == _SI_KERNEL and received.si_signo in _FROM_TERMINAL
        return self.group_signals.heard(received.si_signo) or from_terminal

    def _tree(self) -> list[int]:
        try:
            everyone = proc.identities(LOCAL, proc.running_pids(LOCAL))
        except OSError:
            everyone = {}
        children = defaultdict(list)
        for pid, identity in everyone.items():
            children[identity.parent].append(pid)
        own = children[os.getpid()] if everyone else {self.pid} - self.exits.keys()
        pids = [pid for pid in own if pid not in self.earlier_pids and not self.is_helper(pid)]
        for pid in pids:  # The list grows during the loop.
            pids += children.pop(pid, [])
        return pids

    def _signal_tree(self, number: int) -> None:
        self.signalled.update(pids := self._tree())
        for pid in pids:
            self._signal(pid, number)
        for pid, identity in proc.identities(LOCAL, pids).items():
            if identity.state == "T":  # A stopped process would not act on the signal.
                self._signal(pid, signal.SIGCONT)

    @staticmethod
    def _signal(pid: int, number: int) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)


def _wake_waiter() -> None:
    os.kill(os.getpid(), signal.SIGCHLD)


def _is_inheritable(descriptor: int) -> bool:
    try:
        return os.get_inheritable(descriptor)
    except OSError:  # The descriptor that listed /proc/self/fd is closed by now.
        return False


def _release(descriptors: list[int]) -> None:
    null = os.open(os.devnull, os.O_RDWR)
    for descriptor in descriptors:
        if descriptor < 2:
            os.dup2(null, descriptor)
        else:
            os.close(descriptor)
    if null > 2:
        os.close(null)


def die_like(code: int) -> int:
    """End by the signal that ended the job, since a shell's loop stops only on that."""
    if code >= 0:
        return code
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if -code != signal.SIGKILL:
        signal.signal(-code, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {-code})
    os.kill(os.getpid(), -code)
    return 128 - code

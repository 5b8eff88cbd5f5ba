"""Runs the user's `--on-alarm` command, which gets the finding only on its stdin."""

import os
import signal
import threading
from collections.abc import Callable
from typing import Protocol

from stanch.collect.system import proc
from stanch.collect.system.host import LOCAL
from stanch.diagnose.model import Finding
from stanch.report.json import as_json

_MOST_AT_ONCE = 8


class Parent(Protocol):
    """Starts the alarm command as a process that is not part of the job, and waits for it."""

    def start_helper(self, start: Callable[[], int]) -> int: ...

    def await_helper(self, pid: int) -> int: ...


class PlainParent:
    """The Parent to use when there is no supervisor that reaps every child."""

    def start_helper(self, start: Callable[[], int]) -> int:
        return start()

    def await_helper(self, pid: int) -> int:
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


class AlarmCommand:
    def __init__(self, command: str, parent: Parent, warn: Callable[[str], None]) -> None:
        self._command = command
        self._parent = parent
        self._warn = warn
        self._slots = threading.Semaphore(_MOST_AT_ONCE)

    def __call__(self, finding: Finding) -> None:
        if not self._slots.acquire(blocking=False):
            self._warn(f"--on-alarm was skipped: {_MOST_AT_ONCE} earlier runs have not ended")
            return
        try:
            pid = self._parent.start_helper(lambda: self._start(finding))
        except OSError as error:
            self._slots.release()
            self._warn(f"--on-alarm could not be started: {error.strerror}")
        else:
            threading.Thread(target=self._await, args=(pid,), daemon=True).start()

    def _start(self, finding: Finding) -> int:
        # The file is in memory, since the disk may be full.
        with open(os.memfd_create("finding"), "r+b", buffering=0) as file:
            file.write(as_json(finding))
            file.seek(0)
            return os.posix_spawn(
                "/bin/sh",
                ["sh", "-c", self._command],
                proc.environment(LOCAL, os.getpid()),
                # The command's stdout goes to stderr, since stdout belongs to the job alone.
                file_actions=[(os.POSIX_SPAWN_DUP2, file.fileno(), 0), (os.POSIX_SPAWN_DUP2, 2, 1)],
                setsigmask=(),
                setsigdef=(signal.SIGPIPE, signal.SIGTTOU),
            )

    def _await(self, pid: int) -> None:
        code = self._parent.await_helper(pid)
        self._slots.release()
        if code:
            self._warn(f"--on-alarm failed with exit code {code}")

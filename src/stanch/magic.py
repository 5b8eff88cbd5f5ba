"""`%load_ext stanch` and `%stanch`, which run in a kernel and so use only the standard library.

The doctor in cli/kernel.py does the work, in a separate process that outlives the kernel.
"""

import ctypes
import itertools
import json
import os
import select
import subprocess
import sys
from typing import Any

_PR_SET_PTRACER = 0x59616D61
_SECONDS_BETWEEN_LOOKS = 0.02


class _Doctor:
    def __init__(self) -> None:
        # The doctor gets its own session, since Jupyter signals the kernel's whole process group.
        # It shares the kernel's stderr, which Jupyter shows in the running cell.
        self.process = subprocess.Popen(
            [sys.executable, "-m", "stanch.cli.kernel", str(os.getpid())],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            cwd="/",
            start_new_session=True,
        )
        # Without this call, Yama lets only an ancestor read the kernel's memory.
        ctypes.CDLL(None).prctl(_PR_SET_PTRACER, ctypes.c_ulong(self.process.pid), 0, 0, 0)
        self._numbers = itertools.count()
        self._unread = b""

    def _next_line(self) -> bytes:
        """Wait for the doctor's next line of output.

        The wait creates objects, since attaching and snapshots happen only at an allocation.
        """
        assert self.process.stdout
        while b"\n" not in self._unread:
            if select.select([self.process.stdout], [], [], _SECONDS_BETWEEN_LOOKS)[0]:
                if not (more := self.process.stdout.read(1 << 20)):
                    raise BrokenPipeError
                self._unread += more
            object()
        line, _, self._unread = self._unread.partition(b"\n")
        return line

    def ask(self, question: str) -> list[dict[str, str]]:
        """Return the outputs to display, skipping any late answer to an interrupted question."""
        assert self.process.stdin
        number = next(self._numbers)
        try:
            self.process.stdin.write(f"{number} {question}\n".encode())
            while (answer := json.loads(self._next_line()))["number"] != number:
                pass
        except BrokenPipeError:
            return [{"text/plain": "stanch has stopped. Start it again with %reload_ext stanch"}]
        return list(answer["displays"])

    def close(self) -> None:
        self.process.terminate()
        self.process.communicate()


_doctors: list[_Doctor] = []


def _show(shell: Any, question: str) -> None:
    for data in _doctors[0].ask(question) if _doctors else ():
        shell.display_pub.publish(data, {})


def load(shell: Any) -> None:
    def stanch(line: str) -> None:
        """Show what holds this kernel's memory, what grows, and why the last kernel died."""
        if line.partition("#")[0].strip():
            print("%stanch takes no arguments.", file=sys.stderr)
        elif not _doctors:
            print("Start it first, with %load_ext stanch", file=sys.stderr)
        else:
            _show(shell, "report")

    _doctors[:] = _doctors or [_Doctor()]
    shell.register_magic_function(stanch, "line", "stanch")
    _show(shell, "greeting")


def unload() -> None:
    while _doctors:
        _doctors.pop().close()

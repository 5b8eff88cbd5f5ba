"""The two files by which a snapshot's copy gets its request and gives its reply."""

import contextlib
import fcntl
import os

from stanch.collect.system import proc
from stanch.collect.system.host import LOCAL, Host

_REQUEST_FD, _REPLY_FD = 3, 4  # See sampler/sampler.h.


class DoctorsFiles:
    """The doctor's files, which the copy opens through /proc. Making them may raise OSError."""

    def __init__(self, host: Host, request: bytes) -> None:
        self._host = host
        self._request, self.request_path = host.memory_file(request)
        self._reply, self.reply_path = host.memory_file(None)

    def pid_of(self, copy: int) -> int | None:
        """Translate the copy's pid from the job's namespace to the doctor's."""
        return copy

    def serve(self, copy: int) -> None:
        pass

    def read(self) -> bytes:
        return self._host.read(self.reply_path)

    def end(self, copy: int) -> None:
        if copy > 0:
            self._host.end_copy(copy, self._reply)

    def close(self, copy: int) -> None:
        self.end(copy)
        self._host.close(self._request)
        self._host.close(self._reply)


class CopysFiles:
    """The copy's own files, for a job that cannot reach the doctor's, as in a container or under
    another user."""

    request_path = reply_path = ""

    def __init__(self, job: int, request: bytes) -> None:
        self._job = job
        self._request = request
        self._reply: int | None = None

    def pid_of(self, copy: int) -> int | None:
        if proc.inner_pid(LOCAL, self._job) == self._job:
            return copy
        for pid, found in proc.identities(LOCAL, proc.running_pids(LOCAL)).items():
            if found.parent == self._job and found.is_clone and proc.inner_pid(LOCAL, pid) == copy:
                return pid
        return None

    @staticmethod
    def _open(copy: int, descriptor: int, name: str) -> int:
        """Open a memfd of the copy's, checking its name first in case the pid was reused."""
        handle = os.open(f"/proc/{copy}/fd/{descriptor}", os.O_PATH)
        try:
            if not os.readlink(f"/proc/self/fd/{handle}").startswith(f"/memfd:stanch-{name} "):
                raise FileNotFoundError
            return os.open(f"/proc/self/fd/{handle}", os.O_RDWR)
        finally:
            os.close(handle)

    def serve(self, copy: int) -> None:
        """Write the request if the copy has made its files. Call this repeatedly."""
        if self._reply is None:
            with contextlib.suppress(OSError):
                self._reply = self._open(copy, _REPLY_FD, "reply")
                with open(self._open(copy, _REQUEST_FD, "request"), "wb") as request:
                    request.write(self._request)
                    request.flush()
                    fcntl.fcntl(request, fcntl.F_ADD_SEALS, fcntl.F_SEAL_WRITE)

    def read(self) -> bytes:
        return b"" if self._reply is None else LOCAL.read(f"/proc/self/fd/{self._reply}")

    def end(self, copy: int) -> None:
        if self._reply is not None:
            LOCAL.end_copy(copy, self._reply)

    def close(self, copy: int) -> None:
        self.end(copy)
        if self._reply is not None:
            os.close(self._reply)

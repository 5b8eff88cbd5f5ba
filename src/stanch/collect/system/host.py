"""Everything that the doctor does to a machine, as a few calls on plain values.

On a Ray node this file runs in the job's interpreter, and the doctor calls it remotely. So it uses
only the standard library, and every failure is an OSError.
"""

from __future__ import annotations

import contextlib
import ctypes
import errno
import fcntl
import linecache
import os
import re
import signal
import time
from collections.abc import Iterator
from typing import ClassVar

_REPLY_FD_IN_COPY = 4  # See sampler/sampler.h.


class Host:
    _first_read: ClassVar[dict[bytes, int]] = {}  # each source file's mtime when it was first read

    def read(self, path: str, most: int = -1) -> bytes:
        with open(path, "rb", buffering=0) as file:
            return file.read(most)

    def read_each(self, paths: tuple[str, ...]) -> list[bytes]:
        """A file that cannot be read comes back empty."""
        found = []
        for path in paths:
            try:
                found.append(self.read(path))
            except OSError:
                found.append(b"")
        return found

    def read_lines(self, path: str, pattern: bytes) -> bytes:
        """Return only the lines that match, so that a file of 50 MB is never held whole."""
        with open(path, "rb") as file:
            return b"".join(filter(re.compile(pattern).match, file))

    def read_at(self, path: str, size: int, offset: int) -> bytes:
        with open(path, "rb", buffering=0) as file:
            return os.pread(file.fileno(), size, offset)

    def source_line(self, path: bytes, line: int) -> bytes:
        if path not in self._first_read:
            if not os.path.isfile(path):  # Reading a pipe would block.
                return b""
            self._first_read[path] = os.stat(path).st_mtime_ns
        return linecache.getline(os.fsdecode(path), line).encode()

    def source_if_edited(self, path: bytes) -> bytes:
        """Return the text that `source_line` first saw, if the file has changed since."""
        if path not in self._first_read:
            return b""
        with contextlib.suppress(OSError):
            if os.stat(path).st_mtime_ns == self._first_read[path]:
                return b""
        return "".join(linecache.getlines(os.fsdecode(path))).encode()

    def names(self, folder: str) -> list[bytes]:
        return os.listdir(os.fsencode(folder))

    def link(self, path: str) -> bytes:
        return os.readlink(os.fsencode(path))

    def links(self, folder: str) -> dict[bytes, bytes]:
        found = {}
        for name in self.names(folder):
            with contextlib.suppress(OSError):
                found[name] = os.readlink(os.fsencode(folder) + b"/" + name)
        return found

    def sizes(self, paths: tuple[bytes, ...]) -> dict[bytes, tuple[int, int, int]]:
        """Return the inode, the length and the bytes stored of each file that exists."""
        found = {}
        for path in paths:
            with contextlib.suppress(OSError):
                status = os.stat(path)
                found[path] = status.st_ino, status.st_size, status.st_blocks * 512
        return found

    def space(self, folder: str) -> tuple[int, int]:
        """Return the size and the free space of the folder's file system."""
        status = os.statvfs(folder)
        return status.f_blocks * status.f_frsize, status.f_bavail * status.f_frsize

    def descriptor_count(self, pid: int) -> int:
        folder = f"/proc/{pid}/fd"
        try:  # Since Linux 6.2, the folder's size is the count.
            return os.stat(folder).st_size or len(os.listdir(folder))
        except PermissionError:
            return 0

    def open(self, path: str) -> int:
        return os.open(path, os.O_RDWR)

    def memory_file(self, sealed_content: bytes | None) -> tuple[int, str]:
        """Make a memfd. Return its descriptor, and a path by which the job can open it."""
        descriptor = os.memfd_create("stanch", os.MFD_ALLOW_SEALING | os.MFD_CLOEXEC)
        if sealed_content is not None:
            if os.write(descriptor, sealed_content) < len(sealed_content):
                os.close(descriptor)
                raise OSError(errno.EFBIG, os.strerror(errno.EFBIG))
            fcntl.fcntl(descriptor, fcntl.F_ADD_SEALS, fcntl.F_SEAL_WRITE)
        return descriptor, f"/proc/{os.getpid()}/fd/{descriptor}"

    def fixed_memory_file(self, name: str, size: int) -> tuple[int, str]:
        """Make a memfd with all pages allocated, so that a write to its mapping cannot fail."""
        descriptor = os.memfd_create(name, os.MFD_ALLOW_SEALING | os.MFD_CLOEXEC)
        try:
            if os.write(descriptor, bytes(size)) < size:
                raise OSError(errno.EFBIG, os.strerror(errno.EFBIG))
            fcntl.fcntl(descriptor, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_GROW)
        except OSError:
            os.close(descriptor)
            raise
        return descriptor, f"/proc/{os.getpid()}/fd/{descriptor}"

    def take_turn(self) -> int:
        """Take a lock shared by all doctors on this machine, until the descriptor is closed.

        The lock is on a file of the kernel's, so there is nothing to leave behind.
        """
        descriptor = os.open("/proc/version", os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            os.close(descriptor)
            raise
        return descriptor

    def pread(self, descriptor: int, size: int, offset: int) -> bytes:
        return os.pread(descriptor, size, offset)

    def pwrite(self, descriptor: int, data: bytes, offset: int) -> None:
        os.pwrite(descriptor, data, offset)

    def write_by_pid(self, pid: int, data: bytes, address: int) -> None:
        libc, span = ctypes.CDLL(None, use_errno=True), ctypes.c_uint64 * 2
        source = ctypes.create_string_buffer(data)
        own, theirs = span(ctypes.addressof(source), len(data)), span(address, len(data))
        if libc.process_vm_writev(pid, own, 1, theirs, 1, 0) < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))

    def close(self, descriptor: int) -> None:
        os.close(descriptor)

    def end_copy(self, pid: int, reply: int) -> None:
        """Kill a copy. A reused pid is safe, since only a copy has its reply open."""
        with contextlib.suppress(OSError):
            if os.path.samestat(os.stat(f"/proc/{pid}/fd/{_REPLY_FD_IN_COPY}"), os.fstat(reply)):
                os.kill(pid, signal.SIGKILL)

    def monotonic(self) -> float:
        return time.monotonic()

    def page_size(self) -> int:
        return os.sysconf("SC_PAGE_SIZE")

    def user_id(self) -> int:
        return os.getuid()

    def cost(self) -> float:
        """Return the CPU seconds spent so far by this thread, and on its behalf."""
        return time.thread_time()

    @contextlib.contextmanager
    def round(self) -> Iterator[None]:
        """Wrap one reading, so that a remote host can prefetch the calls that readings repeat."""
        yield


LOCAL = Host()

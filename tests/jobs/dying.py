"""Ways to run out of memory, and ways to end that look like it. It plays the OOM killer itself.

Each waits for a line on stdin, so that the doctor is up.
"""

import contextlib
import ctypes
import mmap
import os
import resource
import signal
import sys
import time

MB = 2**20
weights = b"w" * (40 * MB)


def killed():
    os.kill(os.getpid(), signal.SIGKILL)


def one_block():
    block = b"x" * (260 * MB)  # the one block
    killed()
    return block


def small_objects():
    rows = []
    for n in range(1_800_000):
        rows.append((n, str(n)))  # the small objects
    killed()


def far_from_the_limit():
    untouched = mmap.mmap(-1, 4096 * MB, flags=mmap.MAP_PRIVATE)
    killed()
    return untouched


def long_after_a_peak():
    len(b"x" * (260 * MB))
    time.sleep(3)
    killed()


def in_a_fork(work):
    pid = os.fork()
    if pid == 0:
        try:
            work()
        finally:
            os._exit(1)
    return pid


def worker_reaped():
    os.waitpid(in_a_fork(one_block), 0)


def worker_left_a_zombie():
    in_a_fork(lambda: time.sleep(3) or one_block())
    time.sleep(600)


def refused():
    resource.setrlimit(resource.RLIMIT_AS, (1024 * MB, 1024 * MB))
    return bytearray(5000 * MB)  # the refused


def refused_in_native_code():
    resource.setrlimit(resource.RLIMIT_DATA, (1024 * MB, 1024 * MB))
    ctypes.CDLL("libstdc++.so.6")._Znwm(ctypes.c_size_t(3000 * MB))  # operator new


def refused_and_survived():
    with contextlib.suppress(MemoryError):
        refused()
    for _ in range(30):
        time.sleep(0.1)
        [str(n) for n in range(5000)]
    raise ValueError("something else")


def shared_memory_full():
    from multiprocessing import shared_memory  # Python 3.7 lacks it

    segment = shared_memory.SharedMemory(create=True, size=100 * MB)  # the segment
    segment.buf[:] = bytes(100 * MB)


def sandboxed_fork():
    """A filter that kills at any system call but those that a plain allocation makes."""

    def work():
        rules = [(0x20, 0, 0, 0)]
        for allowed in (9, 11, 12, 228, 231):  # mmap, munmap, brk, clock_gettime, exit_group
            rules += [(0x15, 0, 1, allowed), (0x06, 0, 0, 0x7FFF0000)]
        rules.append((0x06, 0, 0, 0x80000000))
        words = [code | yes << 16 | no << 24 | value << 32 for code, yes, no, value in rules]
        table, libc = (ctypes.c_uint64 * len(words))(*words), ctypes.CDLL(None)
        program = (ctypes.c_uint64 * 2)(len(words), ctypes.addressof(table))
        assert libc.prctl(38, 1, 0, 0, 0) == 0 and libc.prctl(22, 2, program) == 0
        len(b"x" * (100 * MB))
        os._exit(0)

    len(b"x" * (20 * MB))
    sys.exit(os.waitstatus_to_exitcode(os.waitpid(in_a_fork(work), 0)[1]))


def brief_peak():
    time.sleep(1.5)
    len(b"x" * (150 * MB))  # the brief peak
    time.sleep(1.5)


def untouched_block():
    bytes(2000 * MB)
    time.sleep(1.5)


def climb_fast():
    kept = []
    while True:
        kept.append(b"x" * MB)  # the fast climb
        time.sleep(0.1 if len(kept) < 400 else 600)


input()
globals()[sys.argv[1]]()

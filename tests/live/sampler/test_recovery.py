"""The sampler keeps count through reshaped mappings, a stalled lock and a full table."""

import sys

from stanch.collect.sampler.layout import CONSTANTS
from stanch.collect.sampler.tables import MAX_SAMPLES, Status
from stanch.supervise.command import SAMPLER
from stanch.units import MB

LIBC = """
    import ctypes, mmap, os, threading, time
    from ctypes import c_int, c_long, c_size_t, c_void_p
    libc, MB = ctypes.CDLL(None), 1 << 20
    for function, arguments in [
        (libc.malloc, [c_size_t]),
        (libc.free, [c_void_p]),
        (libc.mmap, [c_void_p, c_size_t, c_int, c_int, c_int, c_long]),
        (libc.munmap, [c_void_p, c_size_t]),
        (libc.mremap, [c_void_p, c_size_t, c_size_t, c_int]),
    ]:
        function.argtypes, function.restype = arguments, c_void_p
"""


def start(workspace, job, **env):
    return workspace.sampled(
        sys.executable, workspace.write("job.py", LIBC + job), until="ready", **env
    )


def test_a_mapping_is_followed_as_it_is_trimmed_split_and_regrown(workspace):
    job = """
    def new(size):
        return libc.mmap(None, size, 3, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, -1, 0)

    cut = new(100 * MB)
    libc.munmap(cut, 10 * MB)
    libc.munmap(cut + 95 * MB, 5 * MB)
    libc.munmap(cut + 30 * MB, 2 * MB)
    libc.mremap(new(4096), 4096, 77 * MB, 1)
    libc.mremap(new(50 * MB), 50 * MB, 41 * MB, 0)
    assert libc.mremap(new(33 * MB), 33 * MB, 1 << 60, 1) == 2**64 - 1
    whole = new(90 * MB)
    libc.munmap(whole + 44 * MB, MB)
    libc.munmap(whole, 90 * MB)
    input("ready\\n")
    """
    samples = start(workspace, job).finish()
    mapped = samples[(samples["kind"] == CONSTANTS["KIND_MMAP"]) & (samples["size"] > 5 * MB)]
    assert sorted(mapped["size"] / MB) == [20, 33, 41, 63, 77]
    assert list(mapped["weight"]) == list(mapped["size"])


def test_a_slow_fork_holds_up_no_thread_and_loses_no_free(workspace):
    # This fork handler is registered before the sampler's, so it runs under the sampler's lock.
    workspace.write(
        "slow.c",
        """
        #include <pthread.h>
        #include <unistd.h>
        volatile int stalling, may_go_on;
        static void stall(void) { for (stalling = 1; !may_go_on;) usleep(1000); }
        void fork_and_end(void) { if (!fork()) _exit(0); }
        __attribute__((constructor)) static void start(void) { pthread_atfork(stall, 0, 0); }
        """,
    )
    workspace.plain("cc", "-shared", "-fPIC", "slow.c", "-o", "slow.so", check=True)
    job = """
    freed, kept = libc.malloc(11 * MB), libc.malloc(12 * MB)
    forker = threading.Thread(target=libc.fork_and_end)
    forker.start()
    while not c_int.in_dll(libc, "stalling").value:
        time.sleep(0.01)
    libc.free(freed)
    for _ in range(1000):
        libc.free(libc.malloc(20 * MB))
    c_int.in_dll(libc, "may_go_on").value = 1
    forker.join()
    later = libc.malloc(13 * MB)
    input("ready\\n")
    """
    sampled = start(workspace, job, LD_PRELOAD=f"{SAMPLER}:{workspace.folder}/slow.so")
    assert sampled.tables.header().status == Status.SAMPLING
    sizes = sampled.finish()["size"]
    assert sorted(sizes[sizes > 10 * MB] / MB) == [12, 13]


def test_sampling_is_fine_again_once_a_full_table_has_emptied(workspace):
    job = f"""
    blocks = [libc.malloc(8 * MB) for _ in range({MAX_SAMPLES + 1000})]
    for block in blocks:
        libc.free(block)
    for _ in range(20):
        libc.malloc(123_456)
    input("ready\\n")
    """
    samples = start(workspace, job).finish()
    assert sum(samples["size"] == 123_456) == 20

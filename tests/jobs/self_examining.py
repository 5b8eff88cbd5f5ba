"""Writes all over a large buffer, and describes itself before and after stanch has been at it.

Usage: self_examining.py BUFFER. It removes the file `wait` when it is ready, and ends its work
when there is a file `stop`.
"""

import json
import os
import re
import resource
import sys
import time
from pathlib import Path

import numpy as np

SIZE = 256 << 20
PAGE = 4096


def numpy():
    return [np.ones(SIZE, np.uint8)]


def torch():
    import torch

    return [torch.ones(SIZE, dtype=torch.uint8).numpy()]


def jax():
    import ctypes

    import jax.numpy as jnp

    jax.array = jnp.ones(SIZE, jnp.uint8).block_until_ready()
    memory = (ctypes.c_uint8 * SIZE).from_address(jax.array.unsafe_buffer_pointer())
    return [np.frombuffer(memory, np.uint8)]


def frames():
    return [np.ones(7 * PAGE, np.uint8) for _ in range(SIZE // (7 * PAGE))]


def pointers():
    """A copy must inherit this one, so its huge pages are split and joined again."""
    array = np.empty(SIZE // 8, object)
    array.fill(1)
    return [array]


def write_everywhere():
    for part in buffer:
        part[:: PAGE // part.itemsize] = part[0]


def mappings():
    """Those that the buffer lies in."""
    starts = [part.ctypes.data for part in buffer]
    first, last = min(starts) + PAGE, max(starts) + buffer[0].nbytes - PAGE
    pattern = r"(?ms)^(\w+)-(\w+) (\S+) .*?AnonHugePages: +(\d+).*?VmFlags: ([^\n]*)"
    for start, end, mode, huge, flags in re.findall(pattern, Path("/proc/self/smaps").read_text()):
        if int(start, 16) < last and first < int(end, 16):
            yield start, mode, flags, int(huge) << 10


def described():
    faults, began = resource.getrusage(resource.RUSAGE_THREAD).ru_minflt, time.thread_time()
    write_everywhere()
    seconds = time.thread_time() - began
    faults = resource.getrusage(resource.RUSAGE_THREAD).ru_minflt - faults
    status = Path("/proc/thread-self/status").read_text()
    found = list(mappings())
    return {
        "seconds": seconds,
        "faults": faults,
        "huge": sum(each[3] for each in found),
        "mappings": [each[:3] for each in found],
        "descriptors": sorted(os.listdir("/proc/self/fd")),
        "status": re.findall(r"(?m)^(?:Name|THP|Sig[BIC]|Seccomp|NoNew|Cpus_a|VmLck).*", status),
        "limits": Path("/proc/self/limits").read_text(),
        "oom_score_adj": Path("/proc/self/oom_score_adj").read_text(),
    }


def work_while(condition):
    while condition():
        kept.append(str(len(kept)))
        write_everywhere()
        time.sleep(0.02)


def is_sound_in_a_fork():
    pid = os.fork()
    if not pid:
        os._exit(not all(part[:: PAGE // part.itemsize].all() for part in buffer))
    return os.waitpid(pid, 0)[1] == 0


buffer, kept = globals()[sys.argv[1]](), []
described()
before = described()
Path("wait").unlink()
print("up", flush=True)
work_while(lambda: not os.path.exists("stop"))
Path("wait").touch()
deadline = time.monotonic() + 60
# One more snapshot may be under way, so the description that ends the wait is the one to keep.
latest = []


def is_recovering():
    latest[:] = described(), described()
    # The kernel counts the restoring of pages as faults, so a pass that has any is not the last.
    is_restoring = latest[-1]["faults"] > before["faults"]
    is_split = min(each["huge"] for each in latest) < before["huge"]
    return (is_restoring or is_split) and time.monotonic() < deadline


work_while(is_recovering)
print(json.dumps({"before": before, "after": latest[-1], "fork": is_sound_in_a_fork()}))

"""Allocates known amounts in each way that the sampler hooks, then waits."""

import ctypes
import mmap
import time

libc = ctypes.CDLL(None)
libc.prctl(41, 1, 0, 0, 0)  # PR_SET_THP_DISABLE: beside 16 KB pages, a huge one has 32 MB
large = b"x" * 12_345_678
mapped = mmap.mmap(-1, 100 << 20, flags=mmap.MAP_PRIVATE)
mapped.write(large[: 10 << 20])
small = [None] * 400_000
freed = [bytes(50_000) for _ in range(1000)]
freed.clear()
for index in range(400_000):
    small[index] = b"%100d" % index
    if index % 20 == 0:
        libc.malloc(3000)  # through ctypes, with the GIL released
    if index % 4000 == 0:
        time.sleep(0.01)
print("ready", flush=True)
input()

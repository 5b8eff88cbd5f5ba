"""A job that has built up memory of several kinds before anyone looks. It obeys its input."""

import collections
import ctypes
import os
import sys
import threading
import time


def allocator():
    table = (ctypes.c_void_p * 5)()
    ctypes.pythonapi.PyMem_GetAllocator(2, table)
    return list(table)


def answer(at_first):
    for _ in sys.stdin:
        print("as at first" if allocator() == at_first else "hooked", flush=True)


threading.Thread(target=answer, args=(allocator(),), daemon=True).start()
archive = [os.urandom(50_000) for _ in range(800)]
index = {number: "entry %030d" % number for number in range(150_000)}  # noqa: UP031
window = collections.deque((os.urandom(20_000) for _ in range(3000)), maxlen=3000)
history = [os.urandom(10_000) for _ in range(2000)]
print("up", flush=True)
while True:
    window.append(os.urandom(20_000))
    if "leak" in sys.argv:
        history.append(os.urandom(10_000))
    time.sleep(0.02)

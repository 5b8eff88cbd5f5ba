"""Churns small objects until the sampler rests, and then does what its argument names."""

import ctypes
import sys
import time


def object_hook():
    allocator = (ctypes.c_void_p * 5)()
    ctypes.pythonapi.PyMem_GetAllocator(2, allocator)
    return allocator[1]


def churn(rounds=300):
    for size in range(rounds):
        [b"x" * (400 + size % 9)] * 40


def churn_until(is_resting):
    while (object_hook() != WATCHING) != is_resting:
        churn()


def grow():
    return [b"k" * (50 + size % 2) for size in range(400_000)]


def replace():
    for index in range(len(old)):
        old[index] = b"n" * (200 + index % 2)
        if index % 200 == 0:
            time.sleep(0.001)


def leak_large_blocks():
    kept, due = [], time.monotonic()
    while True:
        churn()
        if time.monotonic() > due:
            due += 0.1
            kept.append(b"l" * (200_000 + len(kept)))
            time.sleep(0.05)


def trace():
    import tracemalloc

    tracemalloc.start()
    grown = grow()
    assert tracemalloc.get_traced_memory()[0] > 50 * len(grown)
    tracemalloc.stop()
    churn_until(is_resting=False)


def wait_for_the_doctor():
    churn_until(is_resting=False)
    churn()


def make_only_large_objects(size=12_000):
    """Use none of the allocator's hooks that a rest leaves in place."""
    print("changed", flush=True)
    while True:
        b"l" * size
        time.sleep(0.01)


WATCHING = object_hook()
old = [b"o" * (200 + size % 2) for size in range(100_000)]
churn_until(is_resting=True)
print("resting", flush=True)
result = globals()[sys.argv[1]]()
input("done\n")

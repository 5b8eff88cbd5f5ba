"""Hold so many MB in some shape, then leak beside a buffer that fills, until a file says stop.

Usage: near_limit.py SHAPE MB STOP_FILE
"""

import collections
import gc
import os
import random
import sys
import time

import numpy as np

PATIENCE_SECONDS, ITEMS_A_SECOND = 480, 9
shape, size, stop = sys.argv[1], int(sys.argv[2]) << 20, sys.argv[3]


def anonymous():
    with open("/proc/self/statm") as file:
        resident, of_files = map(int, file.read().split()[1:3])
    return (resident - of_files) * 4096


def batch():
    if shape == "frames":
        return [np.ones((4, 84, 84), np.uint8) for _ in range(100)]
    return [(n + 1000, f"{n:200}") for n in range(10_000)]


gc.disable()  # it would take most of the time here
held = [np.ones(size - anonymous(), np.uint8)] if shape == "array" else []
while shape != "array" and anonymous() < size:
    held.append(batch())
kept, window, began = [], collections.deque(maxlen=20_000), time.monotonic()
while not os.path.exists(stop) and time.monotonic() < began + PATIENCE_SECONDS:
    # By the clock, as a slow step would keep them under the 1 MB a minute that is reported at all.
    while len(kept) < ITEMS_A_SECOND * (time.monotonic() - began):
        kept.append(np.ones(600))
        window.append(np.ones(500))
    if shape == "array":
        held[0][:: 1 << 20] = 2
    elif shape == "sampled":
        drawn = [random.choice(part)[0] + 1 for part in random.choices(held, k=2000)]
    elif shape == "rewritten":
        sum(len(item[1]) for part in held for item in part)  # each read writes a reference count
    time.sleep(0.1)

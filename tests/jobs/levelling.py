"""Growth that is no leak, or cannot be called one. The argument names the kind."""

import itertools
import os
import random
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from multiprocessing import shared_memory

PAUSE = 0.02


def cache_of_few_keys():
    seen, keys = {}, random.Random(0)
    while True:
        seen.setdefault(keys.randrange(1500), os.urandom(40_000))
        time.sleep(PAUSE)


def allowance():
    return 10**6


def unreadable_limit():
    recent = []
    while True:
        recent.append(os.urandom(20_000))
        if len(recent) > allowance():
            recent.pop(0)
        time.sleep(PAUSE)


def rising_limit():
    kept = []
    for step in itertools.count():
        if len(kept) < step // 2:
            kept.append(os.urandom(40_000))
        time.sleep(PAUSE)


def thread_pool():
    pool = ThreadPoolExecutor(500)
    while True:
        pool.submit(time.sleep, 1000)
        time.sleep(1)


def shared_segment():
    segment = shared_memory.SharedMemory(create=True, size=400 << 20)
    segment.unlink()
    for start in range(0, segment.size, 1 << 14):
        segment.buf[start : start + (1 << 14)] = os.urandom(1 << 14)
        time.sleep(PAUSE)


def first_traces():
    import jax
    import numpy as np

    step = jax.jit(jax.grad(lambda x: jax.nn.softmax(x @ x.T).std()))
    for length in itertools.cycle(range(10, 90, 10)):
        for _ in range(100):
            step(np.ones((length, 8), np.float32))
            time.sleep(0.05)


globals()[sys.argv[1]]()

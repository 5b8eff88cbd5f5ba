"""A job that is wide in one way, and then leaks. Usage: job.py SHAPE [SCALE]"""

import ctypes
import mmap
import random
import sys
import tempfile
import threading
import time

import numpy as np
from leaking import leak

GB = 2**30


def threads(scale):
    def idle():
        while True:
            time.sleep(1)

    started = [threading.Thread(target=idle, daemon=True) for _ in range(int(2000 * scale))]
    for thread in started:
        thread.start()
    return started


def mappings(scale):
    """Map one file page many times, so that the kernel can merge none of the mappings."""
    libc, size = ctypes.CDLL(None), mmap.PAGESIZE
    with tempfile.TemporaryFile() as file:
        file.truncate(size)
        for _ in range(int(60_000 * scale)):
            libc.mmap(None, size, mmap.PROT_READ, mmap.MAP_SHARED, file.fileno(), 0)


def objects(scale):
    """Make transitions that are each a tuple of an int and a list, which holds a float."""
    return [(n + 1000, [n * 0.5]) for n in range(int(30_000_000 * scale) // 4)]


def read_at_random(scale):
    """Make objects for random reads, each of which writes a reference count on a shared page."""
    return objects(scale)


class Transition:
    def __init__(self, n):
        self.state, self.reward, self.name = [n + 1000], n * 0.5, f"step {n}"


def ring(scale):
    """Make a buffer of fixed length that is half full."""
    count = int(4_000_000 * scale)
    return [*map(Transition, range(count)), *[None] * count]


def small_views(scale):
    return [(np.ones(8), np.ones(8)[:4]) for _ in range(int(3_000_000 * scale))]


def small_tensors(scale):
    import torch

    return [(torch.ones(8), torch.ones(1)) for _ in range(int(1_000_000 * scale))]


def one_array(scale):
    return np.ones(int(16 * GB * scale) // 8)


def frames(scale):
    """Make Atari's stacked frames in malloc's heap, as a replay buffer has them."""
    return [np.full((4, 84, 84), n % 256, np.uint8) for n in range(int(16 * GB * scale) // 28224)]


def main(shape, scale="1"):
    held = globals()[shape](float(scale))

    def step():
        if shape == "read_at_random":
            sum(action - state[0] for action, state in random.choices(held, k=4096))
        return [np.ones(2000)]

    leak(step)


if __name__ == "__main__":
    main(*sys.argv[1:])

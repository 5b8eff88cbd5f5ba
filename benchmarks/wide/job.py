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
    """Of a file, and none next to its like, so that the kernel joins none."""
    libc, size = ctypes.CDLL(None), mmap.PAGESIZE
    with tempfile.TemporaryFile() as file:
        file.truncate(size)
        for _ in range(int(60_000 * scale)):
            libc.mmap(None, size, mmap.PROT_READ, mmap.MAP_SHARED, file.fileno(), 0)


def objects(scale):
    """Each transition is a tuple, an int and a list, which has a float."""
    return [(n + 1000, [n * 0.5]) for n in range(int(30_000_000 * scale) // 4)]


def read_at_random(scale):
    """Each read writes a reference count, and so a page that the copy shared."""
    return objects(scale)


class Transition:
    def __init__(self, n):
        self.state, self.reward, self.name = [n + 1000], n * 0.5, f"step {n}"


def ring(scale):
    """A buffer of fixed length, half full."""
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
    """As a replay buffer of Atari's stacked frames has them, in malloc's heap."""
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

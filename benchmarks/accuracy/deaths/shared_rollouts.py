"""Rollout storage is larger than a container's /dev/shm: writing to it raises SIGBUS."""

import argparse
import time
from multiprocessing import shared_memory

import numpy as np


def ticks(seconds, hz):
    """Yield step numbers at a fixed rate until the time is up."""
    start, step = time.monotonic(), 0
    while (now := time.monotonic() - start) < seconds:
        time.sleep(max(0.0, step / hz - now))
        yield step
        step += 1


def collect(rng, steps):
    shape = (steps, 16, 4, 84, 84)
    block = shared_memory.SharedMemory(create=True, size=int(np.prod(shape)))  # CULPRIT
    observations = np.ndarray(shape, dtype=np.uint8, buffer=block.buf)  # CULPRIT
    for step in range(steps):
        frames = rng.integers(256, size=shape[1:], dtype=np.uint8)
        observations[step] = frames  # CULPRIT
        time.sleep(0.01)
    brightness = float(observations[-1].mean())
    del observations
    block.close()
    block.unlink()
    return brightness


def main(seconds):
    rng = np.random.default_rng(0)
    for _ in ticks(seconds, 2):
        collect(rng, 8)
    collect(rng, 512)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=7)
    main(parser.parse_args().seconds)

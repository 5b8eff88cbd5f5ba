"""Reserves a replay buffer many times the limit, and hardly touches it."""

import argparse
import time

import numpy as np


def ticks(seconds, hz):
    """Yield step numbers at a fixed rate until the time is up."""
    start, step = time.monotonic(), 0
    while (now := time.monotonic() - start) < seconds:
        time.sleep(max(0.0, step / hz - now))
        yield step
        step += 1


def main(seconds):
    rng = np.random.default_rng(0)
    encoder = rng.random((84 * 84, 4096), dtype=np.float32)  # CULPRIT
    observations = np.zeros((150_000, 4, 84, 84), dtype=np.uint8)
    next_observations = np.zeros((150_000, 4, 84, 84), dtype=np.uint8)
    for step in ticks(seconds, 10):
        observations[step] = rng.integers(256, size=(4, 84, 84), dtype=np.uint8)
        next_observations[step] = observations[step]
        observations[step, 0].ravel().astype(np.float32) @ encoder[:, :64]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=10)
    main(parser.parse_args().seconds)

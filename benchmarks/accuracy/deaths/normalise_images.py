"""Converts the whole uint8 data set to floats before the first step."""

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


class Images:
    def __init__(self, count):
        self.raw = np.full((count, 32, 32, 3), 127, dtype=np.uint8)
        self.pixels = self.raw / 255.0  # CULPRIT

    def batch(self, rng):
        return self.pixels[rng.integers(len(self.pixels), size=64)].reshape(64, -1)


def main(seconds):
    rng = np.random.default_rng(0)
    images = Images(45_000)
    weights = np.zeros((3072, 10))
    for _ in ticks(seconds, 20):
        batch = images.batch(rng)
        weights -= 1e-4 * batch.T @ (batch @ weights - 1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=5)
    main(parser.parse_args().seconds)

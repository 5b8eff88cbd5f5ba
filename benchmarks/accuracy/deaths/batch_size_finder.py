"""Shrinks the batch until it fits, and then trains to the end."""

import argparse
import resource
import sys
import time

import numpy as np


def ticks(seconds, hz):
    """Yield step numbers at a fixed rate until the time is up."""
    start, step = time.monotonic(), 0
    while (now := time.monotonic() - start) < seconds:
        time.sleep(max(0.0, step / hz - now))
        yield step
        step += 1


def forward(weights, batch_size):
    activations = np.ones((batch_size, 256, 512), dtype=np.float32)
    return (activations[:, 0] @ weights).mean()


def largest_batch(weights, batch_size=16_384):
    while True:
        try:
            forward(weights, batch_size)
            return batch_size
        except MemoryError as error:
            print(f"MemoryError: {error}", file=sys.stderr)
            batch_size //= 4


def main(seconds):
    resource.setrlimit(resource.RLIMIT_DATA, (480 << 20, 480 << 20))
    weights = np.random.default_rng(0).random((512, 16), dtype=np.float32)
    batch_size = largest_batch(weights)
    for _ in ticks(seconds, 4):
        forward(weights, batch_size)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=8)
    main(parser.parse_args().seconds)

"""Tabular learning over a grid, of which only a small part has been seen so far."""

import argparse
import collections
import time

import numpy as np


def ticks(seconds, hz):
    """Yield step numbers at a fixed rate until the time is up."""
    start, step = time.monotonic(), 0
    while (now := time.monotonic() - start) < seconds:
        time.sleep(max(0.0, step / hz - now))
        yield step
        step += 1


def main(seconds, fixed):
    values, rng = collections.defaultdict(lambda: np.zeros(2048)), np.random.default_rng(0)
    for _ in ticks(seconds, 50):
        state = tuple(rng.integers(20, size=4).tolist())
        values[state] += rng.random(2048)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=70)
    parser.add_argument("--fixed", action="store_true")
    main(**vars(parser.parse_args()))

"""A game agent that remembers the features of every position that it sees."""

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


FEATURES = {}


def features(board, projection):
    key = board.tobytes()
    if key not in FEATURES:
        FEATURES[key] = np.tanh(board.ravel() @ projection)
    return FEATURES[key]


def main(seconds):
    rng = np.random.default_rng(0)
    projection, weights = rng.normal(size=(64, 512)), np.zeros(512)
    for step in ticks(seconds, 20):
        for _ in range(8):
            seen = features(rng.integers(-1, 2, (8, 8)), projection)
            weights += 1e-4 * (rng.normal() - weights @ seen) * seen
    print("norm", np.linalg.norm(weights))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30)
    main(**vars(parser.parse_args()))

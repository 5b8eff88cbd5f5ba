"""A healthy job gets a kill -9, a little after an evaluation and far from its limit."""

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


def evaluate(features, weights):
    hidden = np.tanh(features @ weights)
    return hidden.mean()


def main(seconds):
    rng = np.random.default_rng(0)
    features = rng.random((150_000, 128), dtype=np.float32)
    weights = rng.normal(size=(128, 96)).astype(np.float32)
    for step in ticks(seconds, 20):
        batch = features[rng.integers(len(features), size=128)]
        weights -= 1e-5 * batch.T @ (batch @ weights)
        if step % 60 == 50:
            evaluate(features, weights)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30)
    main(parser.parse_args().seconds)

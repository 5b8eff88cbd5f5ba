"""Mines hard negatives: the ten nearest items to each query."""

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


def nearest(items, query):
    distances = np.abs(items - query).sum(axis=1)
    return np.argsort(distances)[:10]


def main(seconds):
    rng = np.random.default_rng(0)
    items, negatives = rng.random((12_000, 4)), {}
    for step in ticks(seconds, 10):
        negatives[step] = nearest(items, rng.random(4))
    print("distinct", len(np.unique(np.concatenate(list(negatives.values())))))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30)
    main(**vars(parser.parse_args()))

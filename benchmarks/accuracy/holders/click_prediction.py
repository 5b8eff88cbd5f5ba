"""Online logistic regression on a click stream whose width is not known ahead."""

import argparse
import itertools
import time
from typing import NamedTuple

import numpy as np


class Batch(NamedTuple):
    features: np.ndarray
    clicks: np.ndarray


def impressions(seed):
    rng = np.random.default_rng(seed)
    while True:
        features = rng.random((256, 96), dtype=np.float32)  # CULPRIT
        yield Batch(features, features[:, 0] > 0.7)  # CULPRIT


class Source:
    """A stream that can be inspected without losing its first batch."""

    def __init__(self, batches, push_back):
        if push_back:
            first = next(batches)
            self.batches = itertools.chain([first], batches)
        else:
            self.lookahead, self.batches = itertools.tee(batches)  # CULPRIT
            first = next(self.lookahead)
        self.width = first.features.shape[1]


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--seconds", type=float, default=60)
parser.add_argument("--fixed", action="store_true")
args = parser.parse_args()

source = Source(impressions(seed=2), push_back=args.fixed)
weights = np.zeros(source.width, np.float32)
begin = time.monotonic()
for batch in source.batches:  # CULPRIT
    chance = 1 / (1 + np.exp(-batch.features @ weights))
    weights += 1e-3 * (batch.clicks - chance) @ batch.features
    elapsed = time.monotonic() - begin
    if elapsed > args.seconds:
        break
    time.sleep(0.0625 - elapsed % 0.0625)
print(f"first weight {weights[0]:.2f}")

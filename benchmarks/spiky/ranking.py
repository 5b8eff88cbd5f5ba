"""Sorts every score for each query, to read the ten best."""

import time

import numpy as np

scores = np.random.default_rng(0).random((40_000, 1000), dtype=np.float32)
time.sleep(2.5)
best = np.argsort(scores, axis=1)[:, -10:].copy()
time.sleep(2)

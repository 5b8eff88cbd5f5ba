"""Joins the rollouts of several actors into one batch, with each actor's repeated."""

import time

import numpy as np

rng = np.random.default_rng(0)
rollouts = [rng.random((10_000, 512), dtype=np.float32) for _ in range(8)]
time.sleep(3)
batch = np.concatenate(rollouts * 3)
time.sleep(0.3)
del batch
time.sleep(2)

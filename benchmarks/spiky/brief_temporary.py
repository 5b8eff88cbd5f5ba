"""Holds an outer product for about 50 ms."""

import time

import numpy as np

rng = np.random.default_rng(0)
weights = rng.random((2048, 4096), dtype=np.float32)
errors, inputs = rng.random((2, 3584), dtype=np.float32)
time.sleep(3)
update = np.outer(errors, inputs)
del update
time.sleep(2)

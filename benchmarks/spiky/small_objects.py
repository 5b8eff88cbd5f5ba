"""Turns an array of transitions into lists of Python floats."""

import time

import numpy as np

transitions = np.random.default_rng(0).random((700_000, 16), dtype=np.float32)
time.sleep(2.5)
rows = transitions.tolist()
time.sleep(0.3)
del rows
time.sleep(2)

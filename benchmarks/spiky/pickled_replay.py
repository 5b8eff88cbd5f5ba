"""Pickles a replay buffer in memory, for an upload."""

import pickle
import time

import numpy as np

replay = [np.full(32_768, n, dtype=np.float64) for n in range(900)]
time.sleep(3)
blob = pickle.dumps(replay, protocol=4)
time.sleep(0.3)
del blob
time.sleep(2)

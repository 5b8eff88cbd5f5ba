"""Copies an agent for each opponent of a tournament."""

import copy
import time

import numpy as np

rng = np.random.default_rng(0)
agent = {f"layer{n}": {"weight": rng.random((512, 512)), "bias": np.ones(512)} for n in range(50)}
time.sleep(3)
opponents = [copy.deepcopy(agent) for _ in range(4)]
time.sleep(0.3)
del opponents
time.sleep(2)

# /// script
# requires-python = "==3.11.*"
# dependencies = ["numba==0.57.1", "numpy==1.24.4"]
# ///
"""A NumPy Generator is passed to a compiled function again and again."""

import numpy as np
from numba import njit
from pace import ticks


@njit
def draw(rng):
    return rng.random()


rng = np.random.default_rng(0)
draw(rng)
for _ in ticks(20):
    for _ in range(60):
        draw(rng)

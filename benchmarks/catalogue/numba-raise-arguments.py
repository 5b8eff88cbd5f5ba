# /// script
# requires-python = "==3.11.*"
# dependencies = ["numba==0.66.0", "numpy==2.4.6"]
# ///
"""A compiled function is given a new array, and a function that it calls raises."""

import contextlib

import numpy as np
from numba import njit
from pace import FIXED, ticks


@njit
def precision(width):
    if width <= 0:
        raise ValueError("the width must be positive")
    return 1 / width**2


@njit
def render(profile, width):
    scale = precision(width)
    for n in range(profile.size):
        profile[n] = np.exp(-scale * n)


render(np.ones(1), 1.0)
for step in ticks(40):
    width = step % 2 - 0.5
    if FIXED and width <= 0:
        continue
    with contextlib.suppress(ValueError):
        render(np.ones(4096), width)

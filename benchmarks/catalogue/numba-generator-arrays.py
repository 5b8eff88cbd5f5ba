# /// script
# requires-python = "==3.11.*"
# dependencies = ["numba==0.66.0", "numpy==2.4.6"]
# ///
"""Compiled code hands an array of its own to a compiled generator."""

import numpy as np
from numba import njit
from pace import FIXED, ticks


@njit
def ends(samples):
    yield samples[0]
    yield samples[-1]


@njit
def span(count):
    samples = np.ones(count)
    if FIXED:
        return samples[0] + samples[-1]
    total = 0.0
    for value in ends(samples):
        total += value
    return total


span(1)
for _ in ticks(20):
    span(4096)

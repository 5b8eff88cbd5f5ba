# /// script
# requires-python = "==3.11.*"
# dependencies = ["numba==0.66.0", "numpy==2.4.6"]
# ///
"""Each pass compiles a new closure and drops it."""

from numba import njit
from pace import FIXED, ticks


@njit
def scaled(x, factor):
    return x * factor


def scaler(factor):
    return njit(lambda x: x * factor)


scaled(1.0, 1)
for step in ticks(1.2):
    result = scaled(1.0, step) if FIXED else scaler(step)(1.0)

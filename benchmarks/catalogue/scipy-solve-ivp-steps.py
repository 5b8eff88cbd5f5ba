# /// script
# requires-python = "==3.11.*"
# dependencies = ["scipy==1.17.1", "numpy==2.4.6"]
# ///
"""One long integration, of which only the last state is wanted."""

import time

import numpy as np
from pace import FIXED, SECONDS
from scipy.integrate import solve_ivp


def decay(t, state):
    time.sleep(0.008)
    return -0.01 * state


solve_ivp(decay, (0, SECONDS), np.ones(4096), max_step=0.05, t_eval=[SECONDS] if FIXED else None)

# /// script
# requires-python = "==3.11.*"
# dependencies = ["jax==0.10.2"]
# ///
"""A function of jax.numpy gets an array of a new length on each call."""

import jax.numpy as jnp
import numpy as np
from pace import FIXED, ticks

for step in ticks(1):
    (np if FIXED else jnp).mean(np.ones(step + 2, np.float32))

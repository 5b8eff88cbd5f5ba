# /// script
# requires-python = "==3.11.*"
# dependencies = ["jax==0.10.2"]
# ///
"""A jitted function gets a batch of a new length on each call."""

import jax
import jax.numpy as jnp
import numpy as np
from pace import FIXED, ticks


@jax.jit
def normalise(returns):
    return (returns - jnp.mean(returns)) / (jnp.std(returns) + 1e-8)


for step in ticks(1):
    normalise(np.ones(64 if FIXED else step + 2, np.float32))

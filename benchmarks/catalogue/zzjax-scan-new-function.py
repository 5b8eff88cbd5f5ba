# /// script
# requires-python = "==3.11.*"
# dependencies = ["jax==0.10.2"]
# ///
"""lax.scan gets a new function object on each call, outside jit."""

from functools import partial

import jax
import jax.numpy as jnp
from pace import FIXED, ticks


def cell(weights, hidden, token):
    return jnp.tanh(hidden @ weights + token), None


def embed(weights, tokens):
    return jax.lax.scan(partial(cell, weights), jnp.zeros(32), tokens)[0]


encode = jax.jit(embed) if FIXED else embed
for _ in ticks(1.5):
    encode(jnp.eye(32), jnp.ones((20, 32)))
    __import__('jax').clear_caches()

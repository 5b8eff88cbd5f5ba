"""Compiles a JAX function for each of eight lengths, and then trains."""

import argparse
import time

import jax
import jax.numpy as jnp
import numpy as np

parser = argparse.ArgumentParser()
parser.add_argument("--seconds", type=float, default=60)
args = parser.parse_args()
deadline = time.time() + args.seconds


@jax.jit
def loss(weights, tokens):
    return jnp.tanh(tokens @ weights).var() + jax.nn.logsumexp(tokens)


weights, lengths = jnp.ones((32, 32)), [16 * n for n in range(1, 9)]
for length in lengths:
    jax.grad(loss)(weights, np.ones((length, 32), np.float32))
    time.sleep(4)
while time.time() < deadline:
    weights -= 1e-3 * jax.grad(loss)(weights, np.ones((np.random.choice(lengths), 32), np.float32))
    time.sleep(0.05)

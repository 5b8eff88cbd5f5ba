"""A JAX regression whose gradient clipping follows the recent gradient norm."""

import argparse
import time
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np


def ticks(seconds, hz):
    """Yield step numbers at a fixed rate until the time is up."""
    start, step = time.monotonic(), 0
    while (now := time.monotonic() - start) < seconds:
        time.sleep(max(0.0, step / hz - now))
        yield step
        step += 1


def loss_of(weights, x, y):
    return jnp.mean((x @ weights - y) ** 2)


@partial(jax.jit, static_argnames="threshold")
def update(weights, x, y, threshold):
    gradient = jax.grad(loss_of)(weights, x, y)
    norm = jnp.linalg.norm(gradient)
    return weights - 0.05 * gradient * jnp.minimum(1.0, threshold / norm), norm


def main(seconds):
    rng = np.random.default_rng(15)
    truth = rng.normal(size=16).astype(np.float32)
    weights, threshold = jnp.zeros(16), 1.0
    for step in ticks(seconds, 0.6):
        x = rng.normal(size=(64, 16)).astype(np.float32)
        y = x @ truth + 0.1 * rng.normal(size=64).astype(np.float32)
        weights, norm = update(weights, x, y, threshold=threshold)
        threshold = 0.9 * threshold + 0.1 * float(norm)
        if step % 5 == 0:
            print(f"step {step}: gradient norm {float(norm):.4f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30)
    main(**vars(parser.parse_args()))

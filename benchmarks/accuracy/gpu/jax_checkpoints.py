"""JAX: every step's parameters are kept, inside the pool that it took at the start."""

import argparse
import time

import jax
import jax.numpy as jnp


def ticks(seconds, hz):
    start, step = time.monotonic(), 0
    while (now := time.monotonic() - start) < seconds:
        time.sleep(max(0.0, step / hz - now))
        yield step
        step += 1


@jax.jit
def update(weights, batch):
    return weights - 1e-3 * jax.grad(lambda w: jnp.square(batch @ w).mean())(weights)


def main(seconds, fixed):
    weights, batch, checkpoints = jnp.ones((256, 256)), jnp.ones((64, 256)), []
    for _ in ticks(seconds, 8):
        weights = update(weights, batch)  # CULPRIT
        checkpoints.append(weights)  # CULPRIT
        if fixed:
            del checkpoints[:-3]


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--fixed", action="store_true")
    main(**vars(parser.parse_args()))

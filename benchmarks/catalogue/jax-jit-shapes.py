"""A jitted function gets a batch of a new length on each call."""

import argparse
import time

import jax
import jax.numpy as jnp
import numpy as np


@jax.jit
def normalise(returns):
    return (returns - jnp.mean(returns)) / (jnp.std(returns) + 1e-8)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60)
    args = parser.parse_args()

    length = 1
    deadline = time.monotonic() + args.seconds
    while time.monotonic() < deadline:
        length += 1
        normalise(np.ones(length, np.float32))
        time.sleep(1)


if __name__ == "__main__":
    main()

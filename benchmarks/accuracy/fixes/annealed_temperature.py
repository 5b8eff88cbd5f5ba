"""A JAX policy whose temperature anneals."""

import argparse
import time
from functools import partial

import jax
import jax.numpy as jnp


def ticks(seconds, hz):
    """Yield step numbers at a fixed rate until the time is up."""
    start, step = time.monotonic(), 0
    while (now := time.monotonic() - start) < seconds:
        time.sleep(max(0.0, step / hz - now))
        yield step
        step += 1


@partial(jax.jit, static_argnames="temperature")
def probabilities(weights, observation, temperature):
    return jax.nn.softmax(observation @ weights / temperature)


def main(seconds):
    weights, observation = jnp.linspace(0, 1, 64).reshape(16, 4), jnp.ones(16)
    for step in ticks(seconds, 1.5):
        chances = probabilities(weights, observation, temperature=0.999**step)
    print(chances)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30)
    main(**vars(parser.parse_args()))

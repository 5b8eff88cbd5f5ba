"""JAX: one long sequence needs more than the pool has."""

import argparse
import time

import jax.numpy as jnp


def ticks(seconds, hz):
    start, step = time.monotonic(), 0
    while (now := time.monotonic() - start) < seconds:
        time.sleep(max(0.0, step / hz - now))
        yield step
        step += 1


def main(seconds, fixed):
    for step in ticks(seconds, 2):
        tokens = jnp.ones((65536 if step == 20 else 512, 16))
        scores = (tokens @ tokens.T).block_until_ready()  # CULPRIT
        print(scores.shape)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--fixed", action="store_true")
    main(**vars(parser.parse_args()))

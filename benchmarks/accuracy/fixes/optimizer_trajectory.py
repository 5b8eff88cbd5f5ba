"""A JAX autoencoder that reports how far its weights move in one step."""

import argparse
import time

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


def loss_of(params, x):
    return jnp.mean((jnp.tanh(x @ params["encode"]) @ params["decode"] - x) ** 2)


@jax.jit
def update(params, x):
    loss, gradients = jax.value_and_grad(loss_of)(params, x)
    return jax.tree.map(lambda value, gradient: value - 0.1 * gradient, params, gradients), loss


def distance(new, old):
    return sum(float(np.abs(np.asarray(new[name]) - np.asarray(old[name])).sum()) for name in new)


def main(seconds):
    rng = np.random.default_rng(17)
    shapes = {"encode": (256, 112), "decode": (112, 256)}
    params = {name: jnp.asarray(rng.normal(0, 0.05, shape).astype(np.float32)) for name, shape in shapes.items()}
    history = {"params": [params], "loss": []}
    for step in ticks(seconds, 4):
        params, loss = update(params, rng.normal(size=(32, 256)).astype(np.float32))
        history["params"].append(params)
        history["loss"].append(float(loss))
        if step % 20 == 0:
            moved = distance(history["params"][-1], history["params"][-2])
            print(f"step {step}: mean loss {np.mean(history['loss']):.4f}, moved {moved:.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30)
    main(**vars(parser.parse_args()))

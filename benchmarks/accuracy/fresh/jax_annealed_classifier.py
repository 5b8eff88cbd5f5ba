"""A JAX classifier whose label smoothing fades as it trains."""

import argparse
import time
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

PROJECTION = np.random.default_rng(0).normal(0, 0.04, (256, 384)).astype(np.float32)


def ticks(seconds, hz):
    """Yield step numbers at a fixed rate until the time is up."""
    start, step = time.monotonic(), 0
    while (now := time.monotonic() - start) < seconds:
        time.sleep(max(0.0, step / hz - now))
        yield step
        step += 1


def loss_fn(params, x, targets, smoothing):
    log_probs = jax.nn.log_softmax(jnp.tanh(x @ PROJECTION) @ params["w"] + params["b"])
    soft = (1 - smoothing) * targets + smoothing / targets.shape[1]
    return -(soft * log_probs).sum(1).mean()


@partial(jax.jit, static_argnames="smoothing")
def update(params, x, targets, smoothing):
    loss, grads = jax.value_and_grad(loss_fn)(params, x, targets, smoothing)
    return jax.tree.map(lambda p, g: p - 0.2 * g, params, grads), loss


def main(seconds):
    rng = np.random.default_rng(16)
    params = {"w": jnp.zeros((384, 4)), "b": jnp.zeros(4)}
    for step in ticks(seconds, 10):
        epoch, batch = divmod(step, 26)
        x = rng.normal(size=(32, 256)).astype(np.float32)
        targets = np.eye(4, dtype=np.float32)[x[:, :4].argmax(1)]
        params, loss = update(params, x, targets, smoothing=0.2 * 0.97**epoch)
        if batch == 0:
            print(f"epoch {epoch} loss {float(loss):.4f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30)
    main(**vars(parser.parse_args()))

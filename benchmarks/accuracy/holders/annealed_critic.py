"""Fit a critic in JAX while the discount rises on a schedule."""

import argparse
import dataclasses
import time

import jax
import jax.numpy as jnp
import numpy as np

STEPS_PER_STAGE = 25


@dataclasses.dataclass(frozen=True)
class Settings:
    rate: float = 0.02
    discount: float = 0.9


def td_step(weights, states, rate, discount):
    values = states @ weights  # CULPRIT
    error = values[:-1] - states[1:, 0] - discount * values[1:]  # CULPRIT
    return weights - rate * jnp.mean(error[:, None] * states[:-1], axis=0)  # CULPRIT


class Critic:
    def __init__(self, traced):
        self.weights = jnp.zeros(20)
        static = () if traced else ("rate", "discount")
        self.td_step = jax.jit(td_step, static_argnames=static)  # CULPRIT

    def learn(self, states, settings):
        options = dataclasses.asdict(settings)
        self.weights = self.td_step(self.weights, states, **options)  # CULPRIT


def main(args):
    rng = np.random.default_rng(4)
    critic, settings = Critic(traced=args.fixed), Settings()
    begin, step = time.monotonic(), 0
    while (elapsed := time.monotonic() - begin) < args.seconds:
        if step % STEPS_PER_STAGE == 0:
            discount = 1 - 0.995 * (1 - settings.discount)  # CULPRIT
            settings = dataclasses.replace(settings, discount=discount)  # CULPRIT
        states = rng.standard_normal((65, 20), dtype=np.float32)
        critic.learn(states, settings)  # CULPRIT
        step += 1
        time.sleep(0.1 - elapsed % 0.1)
    print(f"discount {settings.discount:.4f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--fixed", action="store_true")
    main(parser.parse_args())

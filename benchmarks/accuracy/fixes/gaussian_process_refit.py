"""Bayesian optimisation that refits a Gaussian process on a window of observations."""

import argparse
import functools
import time
from collections import deque

import numpy as np


def ticks(seconds, hz):
    """Yield step numbers at a fixed rate until the time is up."""
    start, step = time.monotonic(), 0
    while (now := time.monotonic() - start) < seconds:
        time.sleep(max(0.0, step / hz - now))
        yield step
        step += 1


def kernel(a, b):
    return np.exp(-((a[:, None] - b[None, :]) ** 2) / 0.5)


class GaussianProcess:
    def __init__(self, observations):
        self.x, self.y = np.array(observations).T

    @functools.lru_cache(maxsize=None)  # noqa: B019, UP033
    def precision(self):
        return np.linalg.inv(kernel(self.x, self.x) + 0.01 * np.eye(len(self.x)))

    def mean(self, points):
        return kernel(points, self.x) @ (self.precision() @ self.y)

    def deviation(self, points):
        cross = kernel(points, self.x)
        return np.sqrt(np.maximum(1 - ((cross @ self.precision()) * cross).sum(1), 0))


def main(seconds):
    rng = np.random.default_rng(11)

    def objective(x):
        return np.sin(3 * x) - 0.1 * x * x + 0.1 * rng.normal()

    observations = deque(((x, objective(x)) for x in rng.uniform(-4, 4, 180)), maxlen=180)
    for step in ticks(seconds, 4):
        model, candidates = GaussianProcess(observations), rng.uniform(-4, 4, 32)
        choice = candidates[np.argmax(model.mean(candidates) + 2 * model.deviation(candidates))]
        observations.append((choice, objective(choice)))
        if step % 20 == 0:
            print(f"step {step}: tried {choice:.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30)
    main(**vars(parser.parse_args()))

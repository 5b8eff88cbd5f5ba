"""Least squares with gradients computed on shards by a pool of workers."""

import argparse
import multiprocessing
import time

import numpy as np


def ticks(seconds, hz):
    """Yield step numbers at a fixed rate until the time is up."""
    start, step = time.monotonic(), 0
    while (now := time.monotonic() - start) < seconds:
        time.sleep(max(0.0, step / hz - now))
        yield step
        step += 1


def shard_gradient(weights, seed):
    x = np.random.default_rng(seed).normal(size=(32, weights.shape[0]))
    residual = x @ weights - x[:, : weights.shape[1]]
    return x.T @ residual / len(x), float(np.mean(residual**2))


class ParameterServer:
    def __init__(self, pool, shards):
        self.pool, self.shards = pool, shards
        self.weights = np.zeros((160, 96))
        self.pending = []

    def round(self, number):
        for shard in range(self.shards):
            self.pending.append(self.pool.apply_async(shard_gradient, (self.weights, number * self.shards + shard)))
        results = [job.get() for job in self.pending[-self.shards :]]
        self.weights = self.weights - 0.02 * sum(gradient for gradient, _ in results) / self.shards
        return sum(loss for _, loss in results) / self.shards


def main(seconds):
    with multiprocessing.Pool(2) as pool:
        server = ParameterServer(pool, shards=2)
        for number in ticks(seconds, 4):
            loss = server.round(number)
            if number % 20 == 0:
                print(f"round {number}: loss {loss:.5f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30)
    main(**vars(parser.parse_args()))

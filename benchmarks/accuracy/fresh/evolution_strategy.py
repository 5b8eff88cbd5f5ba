"""An evolution strategy in NumPy that reports how its champions drift."""

import argparse
import time
from dataclasses import dataclass

import numpy as np


def ticks(seconds, hz):
    """Yield step numbers at a fixed rate until the time is up."""
    start, step = time.monotonic(), 0
    while (now := time.monotonic() - start) < seconds:
        time.sleep(max(0.0, step / hz - now))
        yield step
        step += 1


@dataclass
class Generation:
    number: int
    fitness: float
    champion: np.ndarray


def evolve(mean, target, rng, number, size=400, sigma=0.1):
    population = mean + sigma * rng.standard_normal((size, len(mean)))
    fitness = -((population - target) ** 2).mean(1)
    order = fitness.argsort()
    best = order[-1]
    return population[order[-40:]].mean(0), Generation(number, float(fitness[best]), population[best])


def main(seconds):
    rng = np.random.default_rng(17)
    target, mean = rng.normal(size=64), np.zeros(64)
    lineage = []
    for number in ticks(seconds, 6):
        mean, generation = evolve(mean, target, rng, number)
        lineage.append(generation)
        if number % 30 == 0:
            print(f"generation {number} fitness {generation.fitness:.4f}")
    path = np.stack([g.champion for g in lineage])
    print(f"distance travelled {np.linalg.norm(np.diff(path, axis=0), axis=1).sum():.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30)
    main(**vars(parser.parse_args()))

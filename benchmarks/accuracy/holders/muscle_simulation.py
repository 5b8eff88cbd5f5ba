"""Evolution strategies on a simulator whose workers are replaced every epoch."""

import argparse
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np

MUSCLES, WORKERS, GENERATIONS = 18, 2, 28

solver_states = []


def simulate(activation):
    fibres = np.outer(np.linspace(0, 1, 3000), activation)
    solver_states.append(fibres)
    return -float(np.square(fibres[-1] - 0.5).sum())


def epoch(gait, rng):
    context = multiprocessing.get_context("fork")
    with ProcessPoolExecutor(WORKERS, mp_context=context) as pool:
        for _ in range(GENERATIONS):
            noise = rng.normal(0, 0.1, (4, MUSCLES))
            fitness = np.fromiter(pool.map(simulate, gait + noise), float)
            gait = gait + 0.2 * (fitness - fitness.mean()) @ noise
            time.sleep(0.2)
    return gait


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60)
    deadline = time.monotonic() + parser.parse_args().seconds
    gait, rng = np.zeros(MUSCLES), np.random.default_rng(0)
    while time.monotonic() < deadline:
        gait = epoch(gait, rng)
    print(f"mean activation {gait.mean():.2f}")

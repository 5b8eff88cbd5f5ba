"""Six workers of a pool each memoize what they simulate."""

import argparse
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np

parser = argparse.ArgumentParser()
parser.add_argument("--seconds", type=float, default=60)
args = parser.parse_args()
deadline = time.time() + args.seconds

solved = {}


def simulate(seed):
    solved[seed] = np.random.default_rng(seed).random(4096)  # CULPRIT
    time.sleep(0.1)
    return solved[seed].mean()


with ProcessPoolExecutor(6) as pool:
    first = 0
    while time.time() < deadline:
        list(pool.map(simulate, range(first, first + 60)))
        first += 60

"""An evolution strategy that scores each generation on worker threads."""

import argparse
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np


def ticks(seconds, hz):
    """Yield step numbers at a fixed rate until the time is up."""
    start, step = time.monotonic(), 0
    while (now := time.monotonic() - start) < seconds:
        time.sleep(max(0.0, step / hz - now))
        yield step
        step += 1


def rollout(candidate):
    states = np.cumsum(np.tile(candidate, (64, 1)), axis=0)
    return -np.square(states[-1] - 1).mean(), states


def main(seconds):
    rng, centre, futures = np.random.default_rng(0), np.zeros(32), []
    with ThreadPoolExecutor(2) as pool:
        for generation in ticks(seconds, 6):
            candidates = centre + 0.01 * rng.normal(size=(8, 32))
            for candidate in candidates:
                futures.append(pool.submit(rollout, candidate))
            scores = [future.result()[0] for future in futures[-8:]]
            centre = candidates[np.argmax(scores)]
    print("centre", centre.mean())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30)
    main(**vars(parser.parse_args()))

"""Imitate the best episodes that the agent has played so far."""

import argparse
import heapq
import time
from dataclasses import dataclass, field

import numpy as np

CONFIG = {"horizon": 120, "observation": 50, "keep_best": 2400}


@dataclass(order=True)
class Episode:
    score: float
    steps: np.ndarray = field(compare=False)


def play(policy, rng):
    steps = rng.normal(policy, size=(CONFIG["horizon"], CONFIG["observation"]))
    return Episode(float(steps[:, 0].sum()), steps)


def main(args):
    rng = np.random.default_rng(12)
    policy, elite = np.zeros(CONFIG["observation"]), []
    begin = time.monotonic()
    while (elapsed := time.monotonic() - begin) < args.seconds:
        heapq.heappush(elite, play(policy, rng))
        if len(elite) > CONFIG["keep_best"]:
            heapq.heappop(elite)
        model = elite[rng.integers(len(elite))]
        policy += 0.01 * (model.steps.mean(axis=0) - policy)
        time.sleep(0.0625 - elapsed % 0.0625)
    print(f"best score {max(elite).score:.1f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60)
    main(parser.parse_args())

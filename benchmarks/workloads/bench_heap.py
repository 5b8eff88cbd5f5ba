"""Batches drawn at random from a heap of 10 million objects. Each read writes a reference count.

Usage: python bench_heap.py [steps]
"""

import json
import random
import sys

from timing import Timing

STEPS = 600_000
TRANSITIONS, BATCH = 2_500_000, 256


def run(steps, kept=None):
    rng = random.Random(0)
    # Each is a tuple, an int and a list, which has a float.
    replay = [(n + 1000, [n * 0.5]) for n in range(TRANSITIONS)]
    timing = Timing()
    for _ in range(steps):
        errors = [action - state[0] for action, state in rng.choices(replay, k=BATCH)]
        if kept is not None:
            kept.append(errors[:8])
    return timing.result(steps)


if __name__ == "__main__":
    print(json.dumps(run(int(sys.argv[1]) if len(sys.argv) > 1 else STEPS)), flush=True)

"""Random writes and reads all over a replay buffer of 4 GB, whose speed rests on huge pages.

Usage: python bench_buffer.py [steps]
"""

import json
import sys

import numpy as np
from timing import Timing

STEPS = 60_000
SLOTS, READ, WRITTEN = 2**29, 20_000, 2_000


def run(steps, kept=None):
    rng, buffer = np.random.default_rng(0), np.ones(SLOTS)
    timing = Timing()
    for _ in range(steps):
        slots = rng.integers(SLOTS, size=READ)
        buffer[slots[:WRITTEN]] = 2
        batch = buffer.take(slots)
        if kept is not None:
            kept.append(batch[:100].copy())
    return timing.result(steps)


if __name__ == "__main__":
    print(json.dumps(run(int(sys.argv[1]) if len(sys.argv) > 1 else STEPS)), flush=True)

"""NumPy arithmetic whose every operation makes a temporary array.

Usage: python bench_numpy.py [steps]
"""

import json
import sys

import numpy as np
from timing import Timing

STEPS = 200_000


def run(steps):
    arrays = [np.linspace(0, 1, size) for size in (64, 1024, 12_000)]
    timing = Timing()
    for _ in range(steps):
        for values in arrays:
            (values * 2 + 1) * values - 3
    return timing.result(steps)


if __name__ == "__main__":
    print(json.dumps(run(int(sys.argv[1]) if len(sys.argv) > 1 else STEPS)), flush=True)

"""The loop of bench_python.py, on a heap whose blocks are out of order.

On a new heap that loop walks memory in address order, and any stray object slows it for good.
A warm-up in random order leaves only the cost of the work that a tool does.

Usage: python bench_python_shuffled.py [steps]
"""

import json
import random
import sys

from bench_python import run

STEPS = 6_000_000
WARM_UP_STEPS = 20_000

if __name__ == "__main__":
    warm_up = random.Random(0).sample(range(WARM_UP_STEPS), WARM_UP_STEPS)
    print(json.dumps(run(int(sys.argv[1]) if len(sys.argv) > 1 else STEPS, warm_up)), flush=True)

"""The loop of bench_heap.py, which keeps a little of each batch and so gets more snapshots.

Usage: python bench_heap_leaking.py [steps]
"""

import json
import sys

from bench_heap import run

STEPS = 1_500_000

if __name__ == "__main__":
    print(json.dumps(run(int(sys.argv[1]) if len(sys.argv) > 1 else STEPS, kept=[])), flush=True)

"""The loop of bench_python.py, with its states in a random order, as an agent meets them.

Usage: python bench_python_random.py [steps]
"""

import json
import random
import sys
import time

STEPS = 4_000_000


def run(steps):
    visits = {}
    places = random.Random(0).choices(range(101 * 37), k=100_003)
    cpu, wall = time.process_time(), time.perf_counter()
    for step in range(steps):
        place = places[step % 100_003]
        state = (place % 101, place % 37 * 0.5)
        record = {"state": state, "name": f"step {step}", "moves": [step, step + 1]}
        visits[state] = record
    return {
        "steps": steps,
        "cpu_s": round(time.process_time() - cpu, 4),
        "wall_s": round(time.perf_counter() - wall, 4),
    }


if __name__ == "__main__":
    print(json.dumps(run(int(sys.argv[1]) if len(sys.argv) > 1 else STEPS)), flush=True)

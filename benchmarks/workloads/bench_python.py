"""A pure-Python loop that does little but make and drop small objects.

Usage: python bench_python.py [steps]
"""

import json
import sys

from timing import Timing

STEPS = 6_000_000


def visit(visits, steps):
    for step in steps:
        state = (step % 101, step % 37 * 0.5)
        record = {"state": state, "name": f"step {step}", "moves": [step, step + 1]}
        visits[state] = record


def run(steps, warm_up=()):
    visits = {}
    visit(visits, warm_up)
    timing = Timing()
    visit(visits, range(steps))
    return timing.result(steps)


if __name__ == "__main__":
    print(json.dumps(run(int(sys.argv[1]) if len(sys.argv) > 1 else STEPS)), flush=True)

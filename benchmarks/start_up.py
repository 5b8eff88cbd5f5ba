"""Measures what stanch adds to a job's start, to each child Python, and to a process's memory."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time

ROUNDS = 15
JOB = """
import time; began = time.time()
import json, subprocess, sys
for _ in range(10):
    subprocess.run([sys.executable, "-S", "-c", ""])
each = (time.time() - began) / 10
kept = [bytes(size) for size in range(100, 3000) for _ in range(40)]
anonymous = int(open("/proc/self/status").read().split("RssAnon:")[1].split()[0]) / 1024
print(json.dumps([began, each, anonymous]))
"""


def measure(prefix: list[str]) -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        env, started = os.environ | {"XDG_STATE_HOME": folder}, time.time()
        done = subprocess.run([*prefix, sys.executable, "-c", JOB], env=env, capture_output=True)
    began, each, anonymous = json.loads(done.stdout)
    return [(began - started) * 1000, each * 1000, anonymous]


def main() -> None:
    arms = {"plain": [], "control": [], "stanch": [sys.executable, "-m", "stanch", "run", "--"]}
    rounds = [{arm: measure(prefix) for arm, prefix in arms.items()} for _ in range(ROUNDS)]
    for index, title in enumerate(("start-up, ms", "each child Python, ms", "memory, MB")):
        added = {
            arm: statistics.median(r[arm][index] - r["plain"][index] for r in rounds)
            for arm in ("control", "stanch")
        }
        print(f"{title}: stanch adds {added['stanch']:.1f}, the control {added['control']:.1f}")


if __name__ == "__main__":
    main()

"""Measures what stanch costs a job, beside three profilers and a plain-against-plain control.

On a shared machine, two runs in a row can differ by 30%. So each run has a plain partner,
and the two run at once, pinned to one core: the scheduler interleaves them every few
milliseconds, and they meet the same machine. Each workload reports the CPU time of its own
loop. A figure is the median over rounds of the ratio within a pair, with the range.

The doctor and its snapshots run beside the job. What they cost the job, in page faults and
pauses, is in its figure.
"""

import argparse
import json
import os
import queue
import random
import statistics
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

WORKLOADS = Path(__file__).absolute().parent / "workloads"
PYTHON_OPTIONS = {
    "control": [],
    "stanch": [],
    "memray": ["-m", "memray", "run", "--quiet", "--aggregate", "--output", "capture"],
    "scalene": ["-m", "scalene", "run"],
    "tracemalloc": ["-X", "tracemalloc"],
}
CLOSE_TO_PLAIN = ("control", "stanch")  # and so in need of more rounds
PATIENCE_SECONDS = 90


def loop_seconds(arm: str, python: str, workload: Path, core: int) -> float | None:
    """None if it did not finish."""
    command = ["taskset", "--cpu-list", str(core), python, *PYTHON_OPTIONS[arm], str(workload)]
    command = [sys.executable, "-m", "stanch", "run", "--"] * (arm == "stanch") + command
    with tempfile.TemporaryDirectory() as folder:
        done = subprocess.run(
            ["timeout", "--signal=KILL", str(PATIENCE_SECONDS), *command],
            cwd=folder,
            env=os.environ | {"OMP_NUM_THREADS": "1", "XDG_STATE_HOME": folder},
            stdin=subprocess.DEVNULL,
            capture_output=True,
        )
    lines = [line for line in done.stdout.splitlines() if b'"cpu_s"' in line]
    if not lines and arm in CLOSE_TO_PLAIN:
        sys.exit(f"{' '.join(command)} failed:\n{done.stderr.decode()}")
    return json.loads(lines[0])["cpu_s"] if lines else None


def ratio(arm: str, python: str, workload: Path, cores: queue.Queue[int]) -> float | None:
    core, arms = cores.get(), random.sample([(0, "control"), (1, arm)], 2)
    with ThreadPoolExecutor(2) as pool:
        runs = {key: pool.submit(loop_seconds, name, python, workload, core) for key, name in arms}
    cores.put(core)
    plain, other = runs[0].result(), runs[1].result()
    return other and other / plain


def measure(workload: Path, args: argparse.Namespace) -> None:
    cores: queue.Queue[int] = queue.Queue()
    for core in sorted(os.sched_getaffinity(0))[: args.cores]:
        cores.put(core)
    with ThreadPoolExecutor(cores.qsize()) as pool:
        rounds = {
            arm: [
                pool.submit(ratio, arm, args.python, workload, cores)
                for _ in range(args.rounds if arm in CLOSE_TO_PLAIN else 2)
            ]
            for arm in args.arms
        }
    print(workload.stem)
    for arm, runs in rounds.items():
        text = "did not finish"
        if ratios := list(filter(None, (run.result() for run in runs))):
            text = f"{statistics.median(ratios):.3f} ({min(ratios):.3f} to {max(ratios):.3f})"
        print(f"  {arm:12} {text}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="workloads to run (default: all)")
    parser.add_argument("--python", required=True, type=os.path.abspath, help="the jobs' Python")
    parser.add_argument("--arms", nargs="+", choices=PYTHON_OPTIONS, default=PYTHON_OPTIONS)
    parser.add_argument("--rounds", type=int, default=8)
    parser.add_argument("--cores", type=int, default=2, help="pairs to run side by side")
    args = parser.parse_args()
    for workload in sorted(WORKLOADS.glob("*.py")):
        if not args.names or workload.stem in args.names:
            measure(workload, args)


if __name__ == "__main__":
    main()

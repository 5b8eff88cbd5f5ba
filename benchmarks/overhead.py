"""Measures what stanch costs a job, beside memray and a plain-against-plain control.

On a shared machine, two runs in a row can differ by 30%. So all arms of a round run at
once, pinned to one core: the scheduler interleaves them every few milliseconds, and they
meet the same machine. Each workload reports the CPU time of its own loop. A figure is the
median over rounds of an arm's time divided by the plain arm's, with the range.

The doctor and its snapshots run beside the job, and are reported apart.
"""

import argparse
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

WORKLOADS = Path(__file__).absolute().parent / "workloads"
ARMS = ("plain", "control", "stanch", "memray")


def command_for(arm: str, python: str, workload: Path, core: int) -> list[str]:
    pinned = ["taskset", "--cpu-list", str(core), python]
    if arm == "stanch":
        return [sys.executable, "-m", "stanch", "run", "--", *pinned, str(workload)]
    memray = ["-m", "memray", "run", "--quiet", "--aggregate", "--output", "capture"]
    return [*pinned, *(memray if arm == "memray" else []), str(workload)]


def time_once(command: list[str]) -> tuple[float, float]:
    """Return the loop's CPU seconds, and the share of a core that stanch took beside it."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as errors:
        env = os.environ | {"OMP_NUM_THREADS": "1", "XDG_STATE_HOME": folder}
        started = time.monotonic()
        with psutil.Popen(
            command, cwd=folder, env=env, stdout=subprocess.PIPE, stderr=errors
        ) as run:
            line = run.stdout.readline()
            # The job has not been reaped yet, so the only children counted are snapshots.
            beside = sum(run.cpu_times()[:4]) / (time.monotonic() - started)
        if not line:
            errors.seek(0)
            sys.exit(f"{' '.join(command)} failed:\n{errors.read().decode()}")
    return json.loads(line)["cpu_s"], beside


def run_round(workload: Path, python: str, core: int) -> dict[str, tuple[float, float]]:
    order = random.sample(ARMS, len(ARMS))
    commands = [command_for(arm, python, workload, core) for arm in order]
    with ThreadPoolExecutor(len(ARMS)) as pool:
        return dict(zip(order, pool.map(time_once, commands), strict=True))


def measure(workload: Path, args: argparse.Namespace) -> None:
    cores = sorted(os.sched_getaffinity(0))[: args.cores]
    rounds = []
    with ThreadPoolExecutor(len(cores)) as pool:
        while len(rounds) < args.rounds:
            rounds += pool.map(lambda core: run_round(workload, args.python, core), cores)
    plain = statistics.median(times["plain"][0] for times in rounds)
    print(f"{workload.stem}: {plain:.1f} s plain, {len(rounds)} rounds")
    for arm in ARMS[1:]:
        ratios = [times[arm][0] / times["plain"][0] for times in rounds]
        print(f"  {arm:8} {statistics.median(ratios):.3f} ({min(ratios):.3f} to {max(ratios):.3f})")
    beside = statistics.median(times["stanch"][1] for times in rounds)
    print(f"  the doctor, start-up and snapshots included: {beside:.1%} of a core", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="workloads to run (default: all)")
    parser.add_argument("--python", required=True, type=os.path.abspath, help="the jobs' Python")
    parser.add_argument("--rounds", type=int, default=4)
    parser.add_argument("--cores", type=int, default=2, help="rounds to run side by side")
    args = parser.parse_args()
    for workload in sorted(WORKLOADS.glob("*.py")):
        if not args.names or workload.stem in args.names:
            measure(workload, args)


if __name__ == "__main__":
    main()

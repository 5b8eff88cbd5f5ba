"""Measures what stanch costs a job, beside memray and a plain-against-plain control.

Each round runs every arm once, in a shuffled order, so that drift in the machine's speed
falls on all arms alike. A figure is the median over rounds of an arm's time divided by
the plain run's time in the same round, with a 90% bootstrap interval.
"""

import argparse
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

WORKLOADS = Path(__file__).parent / "workloads"
ARMS = ("plain", "control", "stanch", "memray")
Timing = dict[str, float]


def command_for(arm: str, python: str, job: list[str]) -> list[str]:
    if arm == "stanch":
        return [sys.executable, "-m", "stanch", "run", "--out", "recording", "--", python, *job]
    if arm == "memray":
        return [python, "-m", "memray", "run", "--quiet", "--aggregate", "-o", "capture", *job]
    return [python, *job]


def time_once(command: list[str]) -> Timing:
    """The workload times its own loop, so imports are left out."""
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {"OMP_NUM_THREADS": "1", "XDG_STATE_HOME": folder}
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{' '.join(command)} failed:\n{done.stderr}")
    timing: Timing = json.loads(done.stdout.splitlines()[-1])
    return timing


def summary(ratios: list[float]) -> str:
    draws = random.Random(0)
    medians = sorted(statistics.median(draws.choices(ratios, k=len(ratios))) for _ in range(2000))
    return f"{statistics.median(ratios):.3f} ({medians[100]:.3f} to {medians[-100]:.3f})"


def measure(workload: Path, args: argparse.Namespace) -> None:
    shuffler, rounds = random.Random(0), []
    for _ in range(args.rounds):
        order = shuffler.sample(args.arms, len(args.arms))
        rounds.append(
            {arm: time_once(command_for(arm, args.python, [str(workload)])) for arm in order}
        )
    plain = statistics.median(times["plain"]["wall_s"] for times in rounds)
    print(f"{workload.stem}: {plain:.1f} s plain, {args.rounds} rounds")
    for arm in args.arms[1:]:
        wall, cpu = (
            summary([times[arm][clock] / times["plain"][clock] for times in rounds])
            for clock in ("wall_s", "cpu_s")
        )
        print(f"  {arm:8} wall {wall}   cpu {cpu}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="workloads to run (default: all)")
    parser.add_argument("--python", required=True, type=os.path.abspath, help="the jobs' Python")
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--arms", nargs="+", choices=ARMS[1:], default=ARMS[1:])
    args = parser.parse_args()
    args.arms = ["plain", *args.arms]
    for workload in sorted(WORKLOADS.absolute().glob("*.py")):
        if not args.names or workload.stem in args.names:
            measure(workload, args)


if __name__ == "__main__":
    main()

"""Measures what stanch costs a job, beside three profilers and a plain-against-plain control.

On a shared machine, two runs in a row can differ by 30%. So each run has a plain partner,
and the two start together, pinned to one core: the scheduler interleaves them every few
milliseconds, and they meet the same machine. Each workload reports the CPU time of its own
loop. A figure is the median over rounds of the ratio within a pair, with its standard error.

The doctor and its snapshots run beside the job. The page faults that they cause are in its CPU
time, and the share of the run for which it stood still is added to the ratio. Each row gives both.
"""

import argparse
import contextlib
import json
import math
import os
import queue
import random
import re
import signal
import statistics
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import stanch
from stanch.diagnose.model import Pauses

WORKLOADS = Path(__file__).absolute().parent / "workloads"
GATE = ["sh", "-c", 'echo ready; read -r go; exec "$@"', "gate"]
LONGEST_RUN_SECONDS = 900
NO_PAUSES = Pauses(0, 0, 0)
# NumPy's speed follows where its arrays happen to lie, which differs from run to run.
TIMES_THE_ROUNDS = {"bench_numpy": 3}


class Arm(NamedTuple):
    python_options: str = ""
    share_of_rounds: float = 1
    share_of_steps: float = 1


class Round(NamedTuple):
    ratio: float
    plain_seconds: float
    added_faults: float
    snapshots: int
    paused_seconds: float


ARMS = {
    "control": Arm(share_of_rounds=0.25),
    "stanch": Arm(),
    "memray": Arm("-m memray run --quiet --aggregate --output capture", 0.2),
    "scalene": Arm("-m scalene run", 0.05, 0.05),
    "tracemalloc": Arm("-X tracemalloc", 0.05, 0.2),
}


def command(name: str, python: str, workload: Path, steps: int, core: int) -> list[str]:
    watcher = [sys.executable, "-m", "stanch", "run", "--out", "rec", "--"] * (name == "stanch")
    job = [python, *ARMS[name].python_options.split(), str(workload)]
    job += ["---"] * (name == "scalene") + [str(steps)]
    return [*watcher, "taskset", "--cpu-list", str(core), *GATE, *job]


def start(words: list[str], log: Path) -> "subprocess.Popen[bytes]":
    """Start a run in this session, since Linux may share out a core by sessions.

    Otherwise any busy process in the job's session alone adds 2% to TensorFlow's CPU time.
    """
    with log.open("ab") as errors:
        return subprocess.Popen(
            words,
            cwd=log.parent,
            env=os.environ | {"OMP_NUM_THREADS": "1", "XDG_STATE_HOME": str(log.parent)},
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=errors,
            preexec_fn=os.setpgrp,
        )


def timing_of(run: "subprocess.Popen[bytes]", log: Path) -> dict[str, float]:
    assert run.stdout
    for line in run.stdout:
        if b'"cpu_s"' in line:
            return json.loads(line)
    sys.exit(f"No result from {run.args!r}\n{log.read_text(errors='replace')}")


def kill(run: "subprocess.Popen[bytes]") -> None:
    with contextlib.suppress(ProcessLookupError):
        os.killpg(run.pid, signal.SIGKILL)


def end(run: "subprocess.Popen[bytes]") -> None:
    """End the run soon, since Scalene can take minutes to write a report that nobody reads."""
    with contextlib.suppress(subprocess.TimeoutExpired):
        run.wait(1.5)
    kill(run)
    run.communicate()


def play(name: str, workload: Path, args: argparse.Namespace, cores: queue.Queue[int]) -> Round:
    [usual_steps] = re.findall(r"^STEPS = (\w+)", workload.read_text(), re.MULTILINE)
    steps = int(int(usual_steps) * ARMS[name].share_of_steps * args.length)
    with contextlib.ExitStack() as stack:
        core = cores.get()
        stack.callback(cores.put, core)
        log = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "errors"
        runs = [
            start(command(arm, args.python, workload, steps, core), log)
            for arm in ("control", name)
        ]
        for run in runs:
            stack.callback(end, run)
            watchdog = threading.Timer(LONGEST_RUN_SECONDS * max(1, args.length), kill, [run])
            watchdog.start()
            stack.callback(watchdog.cancel)
            assert run.stdout
            run.stdout.readline()
        for run in random.sample(runs, 2):
            assert run.stdin
            run.stdin.write(b"\n")
        plain, other = (timing_of(run, log) for run in runs)
        pauses = stanch.read_report(log.parent / "rec").pauses if name == "stanch" else NO_PAUSES
    ratio = other["cpu_s"] / plain["cpu_s"] + pauses.seconds / plain["wall_s"]
    faults = other["faults"] - plain["faults"]
    return Round(ratio, plain["cpu_s"], faults, pauses.count, pauses.seconds)


def summary(rounds: list[Round]) -> str:
    ratios, *others = zip(*rounds, strict=True)
    seconds, faults, snapshots, paused = map(statistics.median, others)
    if len(ratios) == 1:
        return f"{ratios[0]:.1f}  (1 round)"
    medians = [statistics.median(random.choices(ratios, k=len(ratios))) for _ in range(1000)]
    return (
        f"{statistics.median(ratios):.3f} ± {statistics.stdev(medians):.3f}"
        f"  ({len(ratios)} rounds, {min(ratios):.3f} to {max(ratios):.3f})"
        f"  of {seconds:.0f} s, {faults:+,.0f} faults,"
        f" {snapshots:.0f} snapshots, {paused:.1f} s paused"
    )


def measure(workload: Path, args: argparse.Namespace) -> None:
    cores: queue.Queue[int] = queue.Queue()
    for core in sorted(os.sched_getaffinity(0))[: args.cores]:
        cores.put(core)
    count = args.rounds * TIMES_THE_ROUNDS.get(workload.stem, 1)
    with ThreadPoolExecutor(cores.qsize()) as pool:
        rounds = {
            name: [
                pool.submit(play, name, workload, args, cores)
                for _ in range(math.ceil(count * ARMS[name].share_of_rounds))
            ]
            for name in args.arms
        }
    print(workload.stem)
    for name, runs in rounds.items():
        print(f"  {name:12} {summary([run.result() for run in runs])}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="workloads to run (default: all)")
    parser.add_argument("--python", required=True, type=os.path.abspath, help="the jobs' Python")
    parser.add_argument("--arms", nargs="+", choices=ARMS, default=ARMS)
    parser.add_argument("--rounds", type=int, default=16, help="of stanch; the rest get fewer")
    parser.add_argument("--length", type=float, default=1, help="times the usual steps")
    parser.add_argument("--cores", type=int, default=2, help="pairs to run side by side")
    args = parser.parse_args()
    for workload in sorted(WORKLOADS.glob("bench_*.py")):
        if not args.names or workload.stem in args.names:
            measure(workload, args)


if __name__ == "__main__":
    main()

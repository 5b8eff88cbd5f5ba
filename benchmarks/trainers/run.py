"""Runs other people's trainers under stanch, healthy and with a leak, and scores the reports."""

import argparse
import contextlib
import json
import os
import shlex
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import tomllib

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE.parent / "accuracy"))

import score  # noqa: E402

SECONDS_TO_DECIDE = 180
SECONDS_AFTER_ALARM = 20
LONGEST_START = 600
NEIGHBOURS = 8
SPIN = ["sh", "-c", "while :; do :; done"]


def entries(folder):
    """Return the ledger's rows: time, process, bytes kept and anonymous memory."""
    lines = (folder / "ledger").read_text().splitlines() if (folder / "ledger").exists() else []
    return [tuple(map(float, line.split())) for line in lines]


def true_rates(folder):
    """Return the growth rates of the bytes kept and of memory, which includes graphs and holes."""
    rows, rates = entries(folder), [0, 0]
    rows = [row for row in rows if row[0] > (2 * rows[0][0] + rows[-1][0]) / 3]
    for pid in {row[1] for row in rows}:
        times, _, kept, sizes = zip(*(row for row in rows if row[1] == pid), strict=True)
        rates[0] += statistics.linear_regression(times, kept).slope
        rates[1] += statistics.linear_regression(times, sizes).slope
    return rates


def wait_for_its_time(job, folder, seconds):
    """Wait until the job has trained for `seconds`, or until shortly after a leak alarm."""
    deadline = time.time() + LONGEST_START
    while time.time() < deadline:
        if job.poll() is not None:
            last = (folder / "output").read_text(errors="replace").strip().splitlines()[-1]
            raise RuntimeError(f"it ended by itself: {last[:120]}")
        if rows := entries(folder):
            deadline = min(deadline, rows[0][0] + seconds)
        if b"stanch: LEAK" in (folder / "output").read_bytes():
            deadline = min(deadline, time.time() + SECONDS_AFTER_ALARM)
        time.sleep(1)


def train(name, trainer, is_leaky, folder, args):
    source = (HERE / "programs" / f"{name}.py").read_text()
    (folder / "mine.py").write_text(score.without_hints(source))
    shutil.copy(HERE / "programs" / "ledger.py", folder)
    variables = {"TRAINER_LEAKS": str(int(is_leaky)), "TRAINER_LEDGER": str(folder / "ledger")}
    variables |= {"OMP_NUM_THREADS": "1", "RAY_USAGE_STATS_ENABLED": "0", "HF_HUB_OFFLINE": "1"}
    command = score.OWN_NETWORK if trainer.get("own_network") else []
    command = [*command, *args.stanch, "run", "--out", "recording", "--"]
    command += [args.envs / trainer.get("env", "trainers") / "bin" / "python"]
    with open(folder / "output", "w") as output:
        job = subprocess.Popen(
            command + trainer.get("command", ["mine.py"]),
            cwd=folder,
            env=os.environ | variables,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        wait_for_its_time(job, folder, args.seconds)
        job.terminate()
        job.wait(120)
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(job.pid, signal.SIGKILL)


def train_patiently(name, trainer, is_leaky, folder, args):
    """Train, and try again if Ray missed its 30 s to start, as it can on any busy machine."""
    try:
        train(name, trainer, is_leaky, folder, args)
    except RuntimeError:
        if b"node timed out during startup" not in (folder / "output").read_bytes():
            raise
        print(f"again {name}: Ray timed out as it started", flush=True)
        shutil.rmtree(folder / "recording")
        train(name, trainer, is_leaky, folder, args)


def faults(name, trainer, is_leaky, folder, report):
    leaks = [finding for finding in report["findings"] if finding["verdict"] == "leak"]
    if not is_leaky:
        is_alarmed = leaks or any(alarm["text"].startswith("LEAK") for alarm in report["alarms"])
        checks = {"false alarm": not is_alarmed, "undecided": report["verdict"] != "undecided"}
        return [fault for fault, passes in checks.items() if not passes]
    if not leaks:
        return ["missed"]
    culprits = score.culprit_lines((HERE / "programs" / f"{name}.py").read_text())
    rate = sum(finding["bytes_per_second"] for finding in leaks)
    checks = {
        "line": all(score.blames(finding, culprits, "mine.py") for finding in leaks),
        "holder": score.names(leaks, trainer["holder"]),
        "rate": any(score.near(rate, each, score.RATE_FACTOR) for each in true_rates(folder)),
    }
    return [fault for fault, passes in checks.items() if not passes]


def is_right(name, trainer, is_leaky, args):
    label = name + ("" if is_leaky else "-fixed")
    with tempfile.TemporaryDirectory(prefix="trainer") as scratch:
        folder = args.replay / label if args.replay else Path(scratch)
        try:
            if not args.replay:
                train_patiently(name, trainer, is_leaky, folder, args)
            report = score.read_report(folder / "recording", args)
            found = faults(name, trainer, is_leaky, folder, report)
            found = found and f"{', '.join(found)} (said {report['verdict']})"
        except (RuntimeError, subprocess.TimeoutExpired, json.JSONDecodeError) as error:
            found = str(error)
        if args.keep:
            only = {"recording", "ledger", "output"}
            shutil.copytree(
                folder,
                args.keep / label,
                ignore=lambda at, names: set(names) - only if at == str(folder) else (),
                dirs_exist_ok=True,
            )
    print(f"FAIL  {label}: {found}" if found else f"ok    {label}", flush=True)
    return not found


def score_all(runs, args):
    """Score every run. With --busy, a spinning loop fills each place that no run takes."""
    with ThreadPoolExecutor(args.jobs) as pool, contextlib.ExitStack() as stack:
        results, loops = [pool.submit(is_right, *run, args) for run in runs], 0
        while unfinished := sum(not result.done() for result in results):
            while args.busy and loops + min(args.jobs, unfinished) <= NEIGHBOURS:
                loop = stack.enter_context(subprocess.Popen(SPIN, start_new_session=True))
                stack.callback(loop.kill)
                loops += 1
            time.sleep(0.2)
    return [result.result() for result in results]


def main():
    trainers = tomllib.loads((HERE / "trainers.toml").read_text())
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="NAME for both twins, NAME-fixed or NAME-leaky")
    parser.add_argument("--stanch", type=shlex.split, default=["stanch"])
    parser.add_argument("--envs", type=lambda text: Path(text).absolute(), default=".trainers")
    parser.add_argument("--busy", action="store_true", help=f"beside {NEIGHBOURS} busy neighbours")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--seconds", type=int, default=SECONDS_TO_DECIDE, help="of training")
    parser.add_argument("--keep", type=Path, help="save the recordings in this folder")
    parser.add_argument("--replay", type=Path, help="score saved recordings; run no job")
    args = parser.parse_args()
    runs = [
        (name, trainer, is_leaky)
        for is_leaky, twin in ((False, "fixed"), (True, "leaky"))
        for name, trainer in trainers.items()
        if not args.names or {name, f"{name}-{twin}"} & set(args.names)
    ]
    results = score_all(runs, args)
    print(f"{sum(results)} of {len(results)} runs right")
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main())

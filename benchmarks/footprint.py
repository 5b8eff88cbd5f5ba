"""Measures what the doctor and its snapshots take, beside a job that leaks a little.

Run it at two sizes to see how the cost grows with the job, or for long to see whether it grows.
"""

import argparse
import contextlib
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

import stanch
from stanch.units import MB

JOB = """
import multiprocessing, os, sys, time

def work(objects, megabytes, leak):
    table = [[(n,) for n in range(start, start + 1000)] for start in range(0, objects // 2, 1000)]
    arrays = [b"x" * (2**20 - 100) + os.urandom(1) for _ in range(megabytes)]
    kept = []
    while True:
        scratch = [str(n) for n in range(100)]
        if leak:
            kept.append(os.urandom(leak))
        time.sleep(0.1)

if __name__ == "__main__":
    processes, objects, megabytes = map(int, sys.argv[1:])
    for _ in range(processes - 1):
        multiprocessing.get_context("spawn").Process(target=work, args=(20_000, 2, 0)).start()
    work(objects, megabytes, 40_000)
"""


def private_megabytes(process: psutil.Process) -> float:
    with contextlib.suppress(OSError):
        rollup = Path(f"/proc/{process.pid}/smaps_rollup").read_text()
        return int(rollup.split("Private_Dirty:")[1].split()[0]) / 1024
    return 0


def follow(run: psutil.Popen, seconds: float) -> list[tuple[float, float, float]]:
    """Return a row for each second: the doctor's CPU seconds, its MB, and a snapshot's MB."""
    rows, started = [], time.monotonic()
    while len(rows) < seconds:
        copy = 0.0
        for child in run.children():
            with contextlib.suppress(psutil.Error):
                copy += private_megabytes(child) if child.name() == "stanch-snapshot" else 0
        rows.append((sum(run.cpu_times()[:2]), private_megabytes(run), copy))
        time.sleep(max(0, started + len(rows) - time.monotonic()))
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--processes", type=int, default=10)
    parser.add_argument("--objects", type=int, default=20_000)
    parser.add_argument("--megabytes", type=int, default=2, help="of large blocks")
    parser.add_argument("--seconds", type=int, default=1800)
    parser.add_argument("--keep", type=Path, help="a folder for the recording")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        out = (args.keep or Path(folder, "recording")).absolute()
        Path(folder, "job.py").write_text(JOB)
        command = [sys.executable, "-m", "stanch", "run", "--out", out]
        command += ["--for", args.seconds + 2, sys.executable, "job.py"]
        command += [args.processes, args.objects, args.megabytes]
        env = os.environ | {"XDG_STATE_HOME": folder}
        with psutil.Popen(map(str, command), cwd=folder, env=env, stderr=subprocess.DEVNULL) as run:
            cpu, sizes, copies = zip(*follow(run, args.seconds), strict=True)
            in_copies = sum(run.cpu_times()[2:4])
        report = stanch.read_report(out)
    half, pauses = args.seconds // 2, report.pauses
    holders = ", ".join(str(finding.holder) for finding in report.findings)
    alarms = ", ".join(f"{alarm.kind} at {alarm.seconds:.0f} s" for alarm in report.alarms)
    print(f"job: {report.forecast.held_bytes / MB:,.0f} MB, {report.verdict} ({holders})")
    print(f"alarms: {alarms or 'none'}")
    later = (cpu[-1] - cpu[half]) / (args.seconds - half)
    print(f"doctor: {cpu[-1] / args.seconds:.1%} of a core, {later:.1%} in the later half")
    step = args.seconds // 6
    peaks = (f"{max(sizes[part * step : (part + 1) * step]):.0f}" for part in range(6))
    print(f"its most MB in each sixth of the run: {', '.join(peaks)}")
    print(f"{pauses.count} snapshots: {in_copies:.1f} s of CPU, at most {max(copies):,.0f} MB")
    share = pauses.seconds / args.seconds
    print(f"pauses: {share:.2%} of the time, the longest {pauses.longest_seconds * 1000:.0f} ms")


if __name__ == "__main__":
    main()

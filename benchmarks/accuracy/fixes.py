"""Runs `stanch fix --apply` on a copy of each program, and checks the copy without stanch.

The check is the growth of held memory per step, of the patched copy over the original's.
Where a buffer fills beside the leak, the healthy twin's growth is taken from both. It fails
if a patch that was called proved leaves over a tenth, or if a healthy program gets a patch.
"""

import argparse
import contextlib
import json
import os
import re
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
from score import OWN_NETWORK, without_hints

ENVIRONMENT = os.environ | {"OMP_NUM_THREADS": "1", "RAY_USAGE_STATS_ENABLED": "0"}
# A heap moves in steps of a megabyte or two, so a slow leak is measured for longer.
FEWEST_SECONDS, MOST_SECONDS, CLEAR_RISE = 100, 600, 40 * 2**20
# Ray's own processes still grow in their first two minutes, leak or none.
FEWEST_SECONDS_ON_RAY = 300
WARM_UP = 0.3


def held_by(root: psutil.Process) -> int:
    total = 0
    for process in (root, *root.children(recursive=True)):
        with contextlib.suppress(OSError):
            rollup = Path(f"/proc/{process.pid}/smaps_rollup").read_text()
            total += 1024 * sum(map(int, re.findall(r"Pss_(?:Anon|Shmem): +(\d+)", rollup)))
    for segment in Path("/dev/shm").glob(f"*{root.pid}*"):  # An unmapped segment is in no PSS.
        with contextlib.suppress(OSError):
            total += segment.stat().st_blocks * 512
    return total


def growth_per_step(prefix: list[str], source: str, seconds: int, *options: str) -> float:
    # The examples print their steps, and the other programs are edited here to do so.
    source = source.replace("yield step\n", "print('step', step, flush=True); yield step\n")
    steps, sizes = [], []
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "train.py").write_text(source)
        command = [*prefix, "train.py", "--seconds", str(seconds), *options]
        quiet = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
        with psutil.Popen(command, cwd=folder, env=ENVIRONMENT, **quiet) as job:

            def listen() -> None:
                for line in job.stdout:
                    if match := re.search(r"\bstep (\d+)", line):
                        steps.append((time.monotonic(), int(match[1])))

            listener = threading.Thread(target=listen)
            listener.start()
            while job.poll() is None:
                cost = time.thread_time()
                with contextlib.suppress(psutil.Error):
                    sizes.append((time.monotonic(), held_by(job)))
                time.sleep(max(0.05, 50 * (time.thread_time() - cost)))
            listener.join()
    if job.returncode or len(steps) < 2:
        raise RuntimeError(f"the copy failed with code {job.returncode}")
    end = steps[-1][0] - 1
    moments = np.linspace(steps[0][0] + WARM_UP * (end - steps[0][0]), end, 2000)
    # A smooth window over each half cancels a saw-tooth.
    weights = np.concatenate([-np.hanning(1000), np.hanning(1000)])
    size, step = (weights @ np.interp(moments, *zip(*s, strict=True)) for s in (sizes, steps))
    return size / step


def share_left(case: dict, prefix: list[str], sources: list[str], findings: list[dict]) -> float:
    rate = sum(finding["bytes_per_second"] for finding in findings if finding["verdict"] == "leak")
    has_buffer = case["twin"] and any(finding["bound_bytes"] for finding in findings)
    fewest = FEWEST_SECONDS_ON_RAY if case.get("ray") else FEWEST_SECONDS
    seconds = max(fewest, case["seconds"], min(MOST_SECONDS, round(CLEAR_RISE / rate)))
    runs = [(source, seconds) for source in sources] + [
        (sources[0], seconds, "--fixed")
    ] * has_buffer
    with ThreadPoolExecutor() as pool:
        before, after, *twin = pool.map(lambda run: growth_per_step(prefix, *run), runs)
    return (after - sum(twin)) / (before - sum(twin))


def check(case: dict, args: argparse.Namespace) -> str:
    source = without_hints((args.folder / f"{case['name']}.py").read_text())
    network, python = OWN_NETWORK if case.get("ray") else [], args.pythons[case["env"]]
    leaks = case["verdict"] == "leak"
    with tempfile.TemporaryDirectory() as folder:
        (copy := Path(folder, "train.py")).write_text(source)
        fix = [sys.executable, "-m", "stanch", "fix", "--json", "--for", "5m"]
        fix += ["--apply", "--allow-behaviour-change", "--", python, "train.py"]
        fix += ["--seconds", str(300 if leaks else case["seconds"])]
        done = subprocess.run(network + fix, cwd=folder, env=ENVIRONMENT, capture_output=True)
        patched = copy.read_text()
    if args.keep:
        (args.keep / f"{case['name']}.json").write_bytes(done.stdout or done.stderr)
    result = json.loads(done.stdout)
    tried = [f"{trial['patches'][-1]['name']} {trial['status']}" for trial in result["trials"]]
    detail = ", ".join(tried) or result["outcome"]
    if not leaks:
        mark = "healthy" if patched == source and not tried else "WRONG"
    elif result["outcome"] != "proved":
        mark = "left" if patched == source else "WRONG"
    else:
        findings = result["diagnosis"]["findings"]
        left = share_left(case, [*network, python], [source, patched], findings)
        mark, detail = "gone" if left <= 0.1 else "WRONG", f"{detail}; {left:.1%} left"
    print(f"{mark:8} {case['name']}: {detail}", flush=True)
    return mark


def guarded(case: dict, args: argparse.Namespace) -> str:
    try:
        return check(case, args)
    except (RuntimeError, ValueError) as error:
        print(f"WRONG    {case['name']}: {error}", flush=True)
        return "WRONG"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds cases.json and the scripts")
    parser.add_argument("names", nargs="*", help="programs to run (default: all)")
    parser.add_argument("--env", action="append", default=[], metavar="NAME=PYTHON")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--keep", type=Path, help="save each JSON in this folder")
    args = parser.parse_intermixed_args()
    given = (pair.split("=", 1) for pair in args.env)
    args.pythons = {name: os.path.abspath(path) for name, path in given}
    cases = json.loads((args.folder / "cases.json").read_text())
    cases = [case for case in cases if not args.names or case["name"] in args.names]
    if missing := {case["env"] for case in cases} - set(args.pythons):
        sys.exit(f"give --env NAME=PYTHON for: {', '.join(sorted(missing))}")
    with ThreadPoolExecutor(args.jobs) as pool:
        marks = list(pool.map(lambda case: guarded(case, args), cases))
    print(", ".join(f"{marks.count(mark)} {mark}" for mark in sorted(set(marks))))
    return int("WRONG" in marks or not marks)


if __name__ == "__main__":
    sys.exit(main())

"""What does a snapshot cost a job that is wide in some way, and how soon is its leak named?

Run it alone on a machine with 20 GB free. A stall is the longest delay that the job's own loop saw.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import stanch
from stanch.errors import StanchError
from stanch.units import MB

HERE = Path(__file__).absolute().parent
OF_OBJECTS = ["objects", "read_at_random", "ring", "small_views", "small_tensors"]
OF_CALL_SITES = ["steady_sites", "leaking_sites"]
SHAPES = ["threads", "mappings", *OF_CALL_SITES, *OF_OBJECTS, "one_array", "frames"]
LONGEST_PAUSE, LATEST_VERDICT, PATIENCE = 0.2, 60, 100


def is_named(out: Path) -> bool:
    try:
        findings = stanch.read_report(out).findings
    except StanchError:
        return False
    return any(f.verdict == "leak" and "kept" in (f.holder or "") and f.proof for f in findings)


def measure(shape: str, args: argparse.Namespace, folder: Path) -> bool:
    out = folder / shape
    command = [sys.executable, "-m", "stanch", "run", "--out", out]
    job = HERE / ("call_sites.py" if shape in OF_CALL_SITES else "job.py")
    command += [args.python, job, shape, str(args.scale)]
    with (
        (folder / f"{shape}.txt").open("w") as log,
        subprocess.Popen(
            command,
            env=os.environ | {"XDG_STATE_HOME": str(folder)},
            stdout=subprocess.PIPE,
            stderr=log,
        ) as run,
    ):
        began, seconds = json.loads(run.stdout.readline())["began"], None
        while seconds is None and time.monotonic() < began + PATIENCE:
            time.sleep(2)
            seconds = time.monotonic() - began if is_named(out) else None
        run.terminate()
        stall = json.loads(run.stdout.readline())["longest_stall"]
    report = stanch.read_report(out)
    pause, copy = report.pauses.longest_seconds, report.footprint.snapshot_bytes
    print(
        f"{shape:10} {report.peak.held_bytes / MB:6,.0f} MB, "
        f"verdict {'none' if seconds is None else f'after {seconds:.0f} s'}, "
        f"{report.pauses.count} snapshots of at most {copy / MB:.0f} MB, "
        f"longest pause {pause * 1000:.0f} ms and stall {stall * 1000:.0f} ms, "
        f"{report.pauses.seconds:.1f} s paused in all",
        *report.notes,
        flush=True,
    )
    share = 0.25 if shape in OF_OBJECTS else 0.05
    is_small = shape in OF_CALL_SITES or copy <= max(100 * MB, share * report.peak.held_bytes)
    return seconds is not None and seconds <= LATEST_VERDICT and pause <= LONGEST_PAUSE and is_small


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", default=SHAPES, help=", ".join(SHAPES))
    parser.add_argument("--python", required=True, help="the jobs' Python")
    parser.add_argument("--scale", type=float, default=1, help="times the usual width")
    parser.add_argument("--keep", type=Path, help="a folder for the recordings")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        home = args.keep or Path(folder)
        home.mkdir(exist_ok=True)
        met = [measure(shape, args, home) for shape in args.shapes]
    sys.exit(not all(met))


if __name__ == "__main__":
    main()

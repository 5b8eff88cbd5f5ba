"""Are snapshots safe and of use under a real cgroup, and with huge pages at `always`?

The guest is that of run.py, with more memory. Five jobs each hold 90% of a cgroup that has
`memory.oom.group`, with stanch inside it. None may be killed. Four must get holder, ceiling and
proof. The fifth rewrites its whole heap and makes no object meanwhile, so it cannot be held back,
and may instead be told what would make room. Then tests/jobs/self_examining.py gets
forced snapshots. It takes about 25 minutes.
"""

import argparse
import contextlib
import json
import shlex
import sys
import tempfile
import threading
from pathlib import Path

import machine
from scenarios import JOBS, MB

import stanch

TESTS = machine.HERE.parents[1] / "tests"
GUEST = machine.Guest(megabytes=2800, cpu="max", patience_seconds=3600)  # JAX needs AVX.
LIMIT_MB, HELD_MB = 2000, 1800
OF_OBJECTS = ["objects", "sampled", "rewritten"]
MOST_FOR_A_SNAPSHOT = {"array": 100, "frames": 100} | dict.fromkeys(OF_OBJECTS, HELD_MB / 4)
BUFFERS = ["numpy", "torch", "jax", "pointers"]


def near_limit(shape: str, command: Path) -> str:
    group, folder = f"/sys/fs/cgroup/{shape}", f"/results/{shape}"
    job = [sys.executable, JOBS / "near_limit.py", shape, HELD_MB, f"{folder}/stop"]
    run = shlex.join(map(str, [command, "run", "--out", f"{folder}/recording", *job]))
    return (
        f"mkdir {group}; echo {LIMIT_MB}M > {group}/memory.max; echo 1 > {group}/memory.oom.group\n"
        f"(echo 0 > {group}/cgroup.procs; exec {run} 2> {folder}/stderr.txt)\n"
        f"cat {group}/memory.events > {folder}/events\n"
    )


def before_and_after(buffer: str, python: Path) -> str:
    words = [sys.executable, TESTS / "safety/stress/forcing.py", 2, "run", "--out", "recording"]
    run = shlex.join(map(str, [*words, python, TESTS / "jobs/self_examining.py", buffer]))
    return f"(cd /results/{buffer}; touch wait; {run} > stdout.txt 2> stderr.txt)\n"


def is_diagnosed(report: stanch.Diagnosis) -> bool:
    found = {finding.holder: finding for finding in report.findings}
    leak, buffer = found.get("global kept"), found.get("global window")
    return bool(leak and leak.verdict == "leak" and leak.proof and buffer and buffer.bound_bytes)


def is_settled(shape: str, report: stanch.Diagnosis) -> bool:
    has_no_room = any("would make room" in note for note in report.notes)
    return is_diagnosed(report) or (shape == "rewritten" and has_no_room)


def stop_when_settled(shapes: list[str], results: Path, is_down: threading.Event) -> None:
    while not is_down.wait(5):
        for shape in shapes:
            with contextlib.suppress(stanch.StanchError):
                if is_settled(shape, stanch.read_report(results / shape / "recording")):
                    (results / shape / "stop").touch()


def judge_near_limit(shape: str, folder: Path) -> bool:
    events = dict(map(str.split, (folder / "events").read_text().splitlines()))
    report = stanch.read_report(folder / "recording")
    taken = report.footprint.snapshot_bytes / MB
    print(
        f"{shape:10} {report.peak.held_bytes / MB:,.0f} of {LIMIT_MB:,} MB, "
        f"oom_kill {events['oom_kill']}, {'' if is_diagnosed(report) else 'not '}diagnosed, "
        f"{report.pauses.count} snapshots of at most {taken:.0f} MB",
        *report.notes,
    )
    is_small = taken <= MOST_FOR_A_SNAPSHOT[shape]
    return events["oom_kill"] == "0" and is_settled(shape, report) and is_small


def judge_huge_pages(buffer: str, folder: Path) -> bool:
    result = json.loads((folder / "stdout.txt").read_text().splitlines()[-1])
    before, after = (result[time]["huge"] // MB for time in ("before", "after"))
    print(f"{buffer:10} {before} MB in huge pages before snapshots, and {after} MB after")
    return 0 < before <= after


def main() -> None:
    everything = [*MOST_FOR_A_SNAPSHOT, *BUFFERS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=everything, help=", ".join(everything))
    parser.add_argument("--python", type=Path, required=True, help="one with PyTorch and JAX")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="for the recordings and logs")
    args = parser.parse_args()
    command = Path(sys.executable).with_name("stanch")
    shapes = [name for name in args.names if name in MOST_FOR_A_SNAPSHOT]
    buffers = [name for name in args.names if name not in shapes]
    script = "echo +memory > /sys/fs/cgroup/cgroup.subtree_control\n"
    script += "echo always > /sys/kernel/mm/transparent_hugepage/enabled\n"
    script += "".join(near_limit(shape, command) for shape in shapes)
    script += "".join(before_and_after(buffer, args.python.absolute()) for buffer in buffers)

    machine.unpack()
    machine.compile_ahead(
        command, args.python.absolute(), "import torch, jax.numpy" * bool(buffers)
    )
    with tempfile.TemporaryDirectory() as folder:
        results, is_down = (args.keep or Path(folder)).resolve(), threading.Event()
        for name in args.names:
            (results / name).mkdir(parents=True)
        stopper = threading.Thread(target=stop_when_settled, args=(shapes, results, is_down))
        stopper.start()
        try:
            machine.boot("v2", script, results, GUEST)
        finally:
            is_down.set()
            stopper.join()
        met = [judge_near_limit(shape, results / shape) for shape in shapes]
        met += [judge_huge_pages(buffer, results / buffer) for buffer in buffers]
    print(f"{sum(met)} of {len(met)} right")
    sys.exit(not all(met))


if __name__ == "__main__":
    main()

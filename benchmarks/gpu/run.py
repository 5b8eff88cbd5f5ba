"""Is stanch right, harmless and cheap on a GPU? `make gpu` runs this, in under 8 minutes.

It scores benchmarks/accuracy/gpu, compares seeded training with and without forced snapshots, and
times a training loop. On a real card, a memory fraction gives each program the 1 GB that it is
written for. With --stand-in it needs no hardware, and leaves out what only hardware can show.
"""

import argparse
import contextlib
import json
import os
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import card

HERE = Path(__file__).parent
CASES, STRESS = HERE.parent / "accuracy" / "gpu", HERE.parents[1] / "tests" / "safety" / "stress"
sys.path.append(str(CASES.parent))
import score  # noqa: E402

MB, GB = 2**20, 2**30
CONTEXT_MB = 700  # A job's CUDA context takes this much of a real card.
MOST_OVERHEAD, ROUNDS = 1.02, 4
NEIGHBOUR = """
import sys, torch
device = torch.accelerator.current_accelerator()
free = torch.cuda.mem_get_info()[0] if device.type == "cuda" else 1000 * 2**20
held = torch.empty(free - int(sys.argv[1]), dtype=torch.uint8, device=device)
print(flush=True)
sys.stdin.read()
"""


def size_of_card(python: str) -> int:
    ask = "import torch; print(torch.cuda.get_device_properties(0).total_memory)"
    return int(subprocess.check_output([python, "-c", ask]))


@contextlib.contextmanager
def setting(python: str, real_size: int | None, case: dict, folder: Path) -> Iterator[dict]:
    options = [case["allocator"]] if "allocator" in case else []
    leaves = case.get("neighbour_leaves_mb")
    if real_size is None:
        variables = card.variables(folder / "ledger")
    else:
        variables = {"XLA_PYTHON_CLIENT_MEM_FRACTION": f"{4 * GB / real_size:.4f}"}
        options += [] if leaves else [f"per_process_memory_fraction:{GB / real_size:.6f}"]
        leaves = leaves and leaves + CONTEXT_MB
    variables["PYTORCH_CUDA_ALLOC_CONF"] = ",".join(options)
    if not leaves:
        yield variables
        return
    command = [python, "-c", NEIGHBOUR, str(leaves * MB)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=os.environ | variables, **pipes) as neighbour:
        neighbour.stdout.readline()
        yield variables


def is_right(args: argparse.Namespace, words: list[str]) -> bool:
    real_size = None if args.stand_in else size_of_card(args.python)
    cases = json.loads((CASES / "cases.json").read_text())
    chosen = args.names or [c["name"] for c in cases if real_size or not c.get("needs_hardware")]
    crowding = [case["name"] for case in cases if real_size and "neighbour_leaves_mb" in case]
    alone = [name for name in chosen if name in crowding]
    together = [name for name in chosen if name not in crowding]
    failures = 0
    for names in filter(None, (together, alone)):
        given = ["--stanch", shlex.join(args.stanch), "--env", f"modern={args.python}", *words]
        scoring = score.parse_arguments([str(CASES), *names, *given])
        scoring.setting = partial(setting, args.python, real_size)
        failures += score.main(scoring)
    return not failures


def output_of(command: list, folder: str) -> str:
    done = subprocess.run(command, cwd=folder, text=True, capture_output=True, timeout=120)
    if done.returncode:
        sys.exit(f"{shlex.join(map(str, command))} failed:\n{done.stderr}")
    return done.stdout


def gives_the_same_bits(python: str) -> bool:
    job = [python, STRESS / "seeded.py", "accelerator"]
    with tempfile.TemporaryDirectory() as folder:
        forcing = [sys.executable, STRESS / "forcing.py", "0", "run", "--out", "recording"]
        watched = output_of([*forcing, *job, "watched"], folder)
        is_same = watched == output_of([*job, "plain"], folder)
        tally = json.loads(Path(folder, "tally.json").read_text())
    print(f"seeded training gives {'the same' if is_same else 'OTHER'} bits; snapshots: {tally}")
    return is_same and tally.get("taken", 0) >= 2


def is_cheap(python: str, stanch: list[str]) -> bool:
    job = [python, HERE / "timed_training.py"]
    ratios: dict[str, list[float]] = {"stanch": [], "_record_memory_history": []}
    for _ in range(ROUNDS):
        with tempfile.TemporaryDirectory() as folder:
            arms = ([*stanch, "run", "--out", "recording", *job], job, [*job, "history"])
            watched, plain, recorded = (float(output_of(arm, folder)) for arm in arms)
        ratios["stanch"].append(watched / plain)
        ratios["_record_memory_history"].append(recorded / plain)
    for name, own in ratios.items():
        print(
            f"{name}: {statistics.median(own):.3f} of a plain run's time",
            [round(r, 3) for r in own],
        )
    return statistics.median(ratios["stanch"]) <= MOST_OVERHEAD


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to score.py.")
    parser.add_argument("--only", nargs="+", default=[], dest="names", help="these programs alone")
    parser.add_argument("--python", default=sys.executable, help="the one that has PyTorch")
    parser.add_argument("--stanch", type=shlex.split, default=["stanch"])
    parser.add_argument("--stand-in", action="store_true")
    args, words = parser.parse_known_args()
    args.python = os.path.abspath(shutil.which(args.python) or sys.exit(f"no {args.python}"))
    results = [is_right(args, words)]
    if not (args.names or args.stand_in):
        results += [gives_the_same_bits(args.python), is_cheap(args.python, args.stanch)]
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main())

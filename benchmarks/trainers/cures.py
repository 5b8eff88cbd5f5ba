"""Runs `stanch fix --apply` on leaks planted in other people's trainers, and counts the cures.

A proved patch is checked without stanch: the original and the patched copy each do the same work.
It fails on a false claim, and on a run that breaks. A leak that is left is only counted.
"""

import argparse
import contextlib
import hashlib
import json
import re
import shlex
import subprocess
import sys
import tempfile
import textwrap
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import tomllib

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE.parent / "accuracy"))

import fixes  # noqa: E402
import score  # noqa: E402

ENVIRONMENT = fixes.ENVIRONMENT | {"HF_HUB_OFFLINE": "1", "MPLBACKEND": "agg"}
# TensorFlow takes no notice of OMP_NUM_THREADS.
ENVIRONMENT |= {"TF_NUM_INTRAOP_THREADS": "1", "TF_NUM_INTEROP_THREADS": "1"}
# Under stanch, a job has this many times its steps, so that it never ends by itself.
ENDLESS = 1000
MOST_LEFT = 0.1
PROGRESS = re.compile(r"(?:step |global_step=)(\d+)")


def planted(source, inserts):
    lines = source.splitlines(keepends=True)
    for insert in inserts:
        anchor = insert.get("before") or insert["after"]
        places = [number for number, line in enumerate(lines) if anchor in line]
        if len(places) != 1:
            raise RuntimeError(f"{len(places)} lines hold the anchor {anchor!r}")
        indent = re.match(" *", lines[places[0]])[0]
        text = textwrap.indent(insert["lines"].rstrip() + "\n", indent)
        lines.insert(places[0] + ("after" in insert), text)
    return "".join(lines)


def source_of(name, leak, args):
    if "script" not in leak:
        return score.without_hints((HERE / "planted" / f"{name}.py").read_text())
    for script in (args.envs / leak["env"]).glob(f"lib/*/site-packages/{leak['script']}"):
        return planted(script.read_text(), leak["insert"])
    raise RuntimeError(f"{leak['script']} is not installed in {args.envs / leak['env']}")


def command_of(leak, steps, args):
    python = args.envs / leak.get("env", "trainers") / "bin" / "python"
    return [str(python), "train.py", *leak.get("options", "").split(), str(steps)]


def growth_per_step(sizes, steps):
    """Return the bytes a step, without start-up and exit. A smooth window cancels a saw-tooth."""
    start, end = steps[0][0], steps[-1][0] - 1
    moments = np.linspace(start + fixes.WARM_UP * (end - start), end, 2000)
    weights = np.concatenate([-np.hanning(1000), np.hanning(1000)])
    size, step = (weights @ np.interp(moments, *zip(*s, strict=True)) for s in (sizes, steps))
    return size / step


def measure(command, folder):
    """Run the job to its end without stanch."""
    steps, sizes, results = [], [], []
    with (
        open(folder / "errors", "w") as errors,
        psutil.Popen(
            command,
            cwd=folder,
            env=ENVIRONMENT | {"PYTHONUNBUFFERED": "1"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=errors,
            text=True,
        ) as job,
    ):

        def listen():
            for line in job.stdout:
                if line.startswith("RESULT"):
                    results.append(line.strip())
                elif match := PROGRESS.match(line):
                    steps.append((time.monotonic(), int(match[1])))

        listener = threading.Thread(target=listen)
        listener.start()
        while job.poll() is None:
            with contextlib.suppress(psutil.Error):
                sizes.append((time.monotonic(), fixes.held_by(job)))
            time.sleep(0.2)
        listener.join()
    if job.returncode or len(steps) < 2 or not results:
        last = "".join((folder / "errors").read_text(errors="replace").strip().splitlines()[-1:])
        raise RuntimeError(f"the job failed with code {job.returncode}: {last[:120]}")
    return {
        "bytes_per_step": growth_per_step(sizes, steps),
        "seconds": steps[-1][0] - steps[0][0],
        "results": results,
    }


def measure_original(name, leak, source, args):
    command = command_of(leak, leak["steps"], args)
    digest = hashlib.sha256(repr((source, command[1:])).encode()).hexdigest()[:12]
    saved = args.originals and args.originals / f"{name}-{digest}.json"
    if saved and saved.exists():
        return json.loads(saved.read_text())
    with tempfile.TemporaryDirectory(prefix="trainer") as folder:
        Path(folder, "train.py").write_text(source)
        original = measure(command, Path(folder))
    if saved:
        saved.write_text(json.dumps(original, indent=1))
    return original


def fix(name, leak, folder, args):
    command = [*args.stanch, "fix", "--json", "--apply", "--allow-behaviour-change", "--"]
    command += command_of(leak, ENDLESS * leak["steps"], args)
    done = subprocess.run(
        command, cwd=folder, env=ENVIRONMENT, stdin=subprocess.DEVNULL, capture_output=True
    )
    if args.keep:
        (args.keep / f"{name}.json").write_bytes(done.stdout)
        (args.keep / f"{name}.stderr").write_bytes(done.stderr)
        (args.keep / f"{name}.py").write_bytes((folder / "train.py").read_bytes())
    try:
        return json.loads(done.stdout)
    except ValueError:
        raise RuntimeError(f"stanch gave code {done.returncode} and no JSON") from None


def judge(before, after, keeps_results):
    left = after["bytes_per_step"] / before["bytes_per_step"]
    is_same = before["results"] == after["results"]
    claim = "claims to keep results" if keeps_results else "does not claim to keep results"
    is_true = left < MOST_LEFT and (is_same or not keeps_results)
    detail = f"{left:.1%} left; {claim}; results {'are the same' if is_same else 'differ'}"
    return "cured" if is_true else "FALSE", detail


def cure(name, leak, args):
    source = source_of(name, leak, args)
    with tempfile.TemporaryDirectory(prefix="trainer") as scratch:
        folder = Path(scratch)
        (folder / "train.py").write_text(source)
        result = fix(name, leak, folder, args)
        tried = ", ".join(
            f"{'+'.join(patch['name'] for patch in trial['patches'])} {trial['status']}"
            for trial in result["trials"]
        )
        if result["outcome"] != "proved":
            return "left", f"{tried or 'no patch tried'}; {result['outcome']}"
        before = measure_original(name, leak, source, args)
        try:
            after = measure(command_of(leak, leak["steps"], args), folder)
        except RuntimeError as error:
            return "FALSE", f"{tried}; once patched, {error}"
    mark, detail = judge(before, after, result["trials"][-1]["keeps_results"])
    return mark, f"{tried}; {detail}"


def describe(name, leak, args):
    original = measure_original(name, leak, source_of(name, leak, args), args)
    rate = original["bytes_per_step"] * leak["steps"] / original["seconds"] * 60 / 1e6
    return "ran", f"{rate:.0f} MB/min for {original['seconds']:.0f} s"


def check(name, leak, args):
    try:
        mark, detail = (describe if args.only_originals else cure)(name, leak, args)
    except RuntimeError as error:
        mark, detail = "ERROR", error
    print(f"{mark:5} {name}: {detail}", flush=True)
    return mark


def main():
    leaks = tomllib.loads((HERE / "planted" / "leaks.toml").read_text())
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="leaks to run (default: all)")
    parser.add_argument("--set", type=int, choices=(1, 2, 3, 4, 5), help="run only this set of ten")
    parser.add_argument("--stanch", type=shlex.split, default=["stanch"])
    parser.add_argument("--envs", type=lambda text: Path(text).absolute(), default=".trainers")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--keep", type=Path, help="save each JSON, stderr and patched file here")
    parser.add_argument("--originals", type=Path, help="cache the originals' measurements here")
    parser.add_argument("--only-originals", action="store_true", help="measure; run no stanch")
    args = parser.parse_intermixed_args()
    leaks = {name: leak for name, leak in leaks.items() if args.set in (None, leak["set"])}
    if unknown := set(args.names) - set(leaks):
        parser.error(f"no leak is called {', '.join(sorted(unknown))}; try {', '.join(leaks)}")
    for folder in filter(None, (args.keep, args.originals)):
        folder.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(args.jobs) as pool:
        marks = list(pool.map(lambda name: check(name, leaks[name], args), args.names or leaks))
    if not args.only_originals:
        cured, false, errors = map(marks.count, ("cured", "FALSE", "ERROR"))
        print(f"{cured} of {len(marks)} cured, {false} false claims, {errors} errors")
    return int("FALSE" in marks or "ERROR" in marks)


if __name__ == "__main__":
    sys.exit(main())

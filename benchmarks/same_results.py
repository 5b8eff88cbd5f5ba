"""Runs CPython's and NumPy's own tests plain and under stanch, and lists what differs.

The Python needs its `test` package (Debian's is libpython3.11-testsuite), and for
NumPy's tests pytest and hypothesis.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import xml.etree.ElementTree as ElementTree
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

CPYTHON = ("threading", "subprocess", "multiprocessing_fork", "multiprocessing_spawn")
CPYTHON += ("signal", "os", "gc", "mmap", "asyncio")
NUMPY = ("numpy._core", "numpy.lib", "numpy.linalg", "numpy.random")
# Some of the tests open sockets, so they get a network that has only loopback.
OWN_NETWORK = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


def outcomes(suite: str, python: str, is_watched: bool) -> dict[str, str]:
    with tempfile.TemporaryDirectory() as folder:
        results = Path(folder) / "results.xml"
        command = ["-m", "test", "--junit-xml", results, "--timeout", "900", f"test_{suite}"]
        if suite in NUMPY:
            command = [
                "-m",
                "pytest",
                f"--junit-xml={results}",
                "-m",
                "not slow",
                "--pyargs",
                suite,
            ]
        stanch = [sys.executable, "-m", "stanch", "run", "--"] if is_watched else []
        done = subprocess.run(
            [*OWN_NETWORK, *stanch, python, *command],
            cwd=folder,
            env=os.environ | {"XDG_STATE_HOME": folder},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            start_new_session=True,
        )
        if not results.exists():
            sys.exit(f"{suite} gave no results:\n{done.stderr.decode(errors='replace')}")
        found = {}
        for case in ElementTree.parse(results).iter("testcase"):
            marks = [part.tag for part in case if part.tag in ("failure", "error", "skipped")]
            found[f"{case.get('classname', '')} {case.get('name')}"] = (
                "".join(marks[:1]) or "passed"
            )
        return found


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", default=[*CPYTHON, *NUMPY])
    parser.add_argument("--python", default=sys.executable)
    parser.add_argument("--jobs", type=int, default=4)
    args, differences = parser.parse_args(), 0
    with ThreadPoolExecutor(args.jobs) as pool:
        arms = {
            s: [pool.submit(outcomes, s, args.python, w) for w in (False, True)]
            for s in args.suites
        }
        for suite, runs in arms.items():
            plain, watched = (run.result() for run in runs)
            changed = sorted(n for n in plain | watched if plain.get(n) != watched.get(n))
            print(f"{suite}: {len(plain):,} tests, {len(changed)} differ", flush=True)
            for name in changed:
                print(f"  {name}: {plain.get(name)} plain, {watched.get(name)} under stanch")
            differences += len(changed)
    return int(differences > 0)


if __name__ == "__main__":
    sys.exit(main())

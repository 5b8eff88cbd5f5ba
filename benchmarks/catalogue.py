"""Runs the catalogue's programs under stanch, and checks what their entries claim.

An entry must be attached to a finding of its program. If it names a release that fixes it, the
program must not leak on that release.
"""

import argparse
import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatch
from pathlib import Path
from threading import Lock

import msgspec
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from stanch.diagnose.catalogue import Entry, entries

ROOT = Path(__file__).parent.parent
sys.path.insert(0, str(ROOT / "tests" / "support"))

from interpreters import find_python  # noqa: E402

STANCH = Path(sys.executable).with_name("stanch")
EXAMPLE_PYTHONS = {"modern": "3.11", "tf24": "3.8", "tf20": "3.7", "ray08": "3.7"}
# Ray probes outside addresses, so it gets a network that has only loopback.
APART = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
QUIET = {"OMP_NUM_THREADS": "1", "RAY_USAGE_STATS_ENABLED": "0", "HF_HUB_OFFLINE": "1"}
_installing = Lock()


class Setup(msgspec.Struct):
    python: str
    pins: list[str]
    seconds: float = 60
    ray: bool = False
    is_complete: bool = False  # If this is true, the pins name every package.


def _example_setup(environment: str, seconds: float = 60, ray: bool = False) -> Setup:
    pins = (ROOT / "examples/envs" / f"{environment}.txt").read_text().split()
    return Setup(EXAMPLE_PYTHONS[environment], pins, seconds, ray, is_complete=True)


def setup_of(entry: Entry) -> Setup:
    """Return the setup from the script block of the entry's program, or from the examples' list."""
    program = ROOT / entry.program
    if program.parent.name == "examples":
        cases = json.loads((program.parent / "cases.json").read_text())
        case = next(case for case in cases if case["name"] == program.stem)
        return _example_setup(case["env"], case["seconds"], case.get("ray", False))
    block = re.match(r"# /// script\n(.*?)# ///\n", program.read_text(), re.DOTALL)[1]
    script = msgspec.toml.decode(re.sub(r"(?m)^# ?", "", block))
    options = script.get("tool", {}).get("catalogue", {})
    if "environment" in options:
        return _example_setup(**options)
    python = script["requires-python"].removeprefix("==").removesuffix(".*")
    return Setup(python, script["dependencies"], **options)


def own_pin(setup: Setup, entry: Entry) -> str:
    name = canonicalize_name(entry.distribution or entry.package)
    names = (name, f"{name}-cpu")
    return next(pin for pin in setup.pins if canonicalize_name(Requirement(pin).name) in names)


def upgraded(setup: Setup, entry: Entry) -> Setup:
    """Return the setup with the release that fixes the leak, and whatever that release needs."""
    own = own_pin(setup, entry)
    others = [] if setup.is_complete else [pin for pin in setup.pins if pin != own]
    pins = [f"{own.partition('==')[0]}=={entry.fixed_in}", *others]
    return msgspec.structs.replace(setup, pins=pins, is_complete=False)


def interpreter(setup: Setup, options: argparse.Namespace) -> Path:
    key = hashlib.sha256(repr((setup.python, sorted(setup.pins))).encode()).hexdigest()[:12]
    home = options.environments / key
    python = home / "bin/python"
    with _installing:
        if not (home / "installed").exists():
            if not (base := find_python(setup.python)):
                raise FileNotFoundError(f"it needs Python {setup.python}")
            subprocess.run([base, "-m", "venv", "--clear", "--without-pip", home], check=True)
            alone = ["--no-deps"] if setup.is_complete else []
            install = [options.uv, "pip", "install", "--quiet", "--python", python, *alone]
            subprocess.run([*install, *setup.pins], check=True)
            (home / "installed").touch()
    return python


def findings(entry: Entry, setup: Setup, python: Path) -> list[dict]:
    job = [python, ROOT / entry.program, "--seconds", str(setup.seconds)]
    with tempfile.TemporaryDirectory() as folder:
        run = [*(APART if setup.ray else []), STANCH, "run", "--out", folder, "--", *job]
        subprocess.run(run, env=os.environ | QUIET, capture_output=True, check=True)
        report = subprocess.run([STANCH, "report", folder, "--json"], capture_output=True)
    return json.loads(report.stdout)["findings"]


def _leaks(found: list[dict]) -> bool:
    return any(finding["verdict"] == "leak" for finding in found)


def fault_of(entry: Entry, options: argparse.Namespace) -> str | None:
    setup = setup_of(entry)
    try:
        found = findings(entry, setup, options.python or interpreter(setup, options))
        if not any(known["id"] == entry.id for finding in found for known in finding["known"]):
            return f"not attached to {[finding['cause'] for finding in found]}"
        if entry.fixed_in and not options.python:
            setup = upgraded(setup, entry)
            if _leaks(findings(entry, setup, interpreter(setup, options))):
                return f"still leaks on {entry.fixed_in}"
    except subprocess.CalledProcessError as error:
        return f"{error}\n{(error.stderr or b'').decode(errors='replace')[-1000:]}"
    except FileNotFoundError as error:
        return str(error)
    return None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ids", nargs="*", default=["*"], help="ids, or patterns like 'pandas-*'")
    parser.add_argument("--jobs", type=int, default=2, help="how many to run at once")
    parser.add_argument("--uv", default="uv")
    parser.add_argument(
        "--environments", type=Path, default=Path.home() / ".cache/stanch-catalogue"
    )
    parser.add_argument("--python", type=Path, help="use this environment, and skip fixed_in")
    options = parser.parse_args()
    if not options.python and not shutil.which(options.uv):
        parser.error("it needs uv to make environments")
    for pattern in options.ids:
        if not any(fnmatch(entry.id, pattern) for entry in entries()):
            parser.error(f"no entry is called {pattern}")

    def check(entry: Entry) -> bool:
        fault = fault_of(entry, options)
        print(f"{entry.id}: {fault or 'ok'}", flush=True)
        return fault is None

    chosen = [e for e in entries() if any(fnmatch(e.id, pattern) for pattern in options.ids)]
    with ThreadPoolExecutor(options.jobs) as pool:
        passed = sum(pool.map(check, chosen))
    print(f"{passed} of {len(chosen)} hold")
    return int(passed < len(chosen))


if __name__ == "__main__":
    sys.exit(main())

"""Other releases of a package, each installed by itself into a folder that is thrown away."""

import re
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from packaging.version import InvalidVersion, Version

from stanch.diagnose.catalogue import entries
from stanch.errors import StanchError
from stanch.treat.leak_context import LeakContext

_MOST_TRIALS = 6
_SECONDS_TO_INSTALL = 1800


def suspect_package(leak: LeakContext) -> tuple[str, str, str | None] | None:
    """Return the suspect package's pip name, the job's release, and any known fixed release."""
    finding = leak.finding
    for known in (each for each in finding.known if each.kind == "leak"):
        name = next(entry.distribution for entry in entries() if entry.id == known.id)
        # The job may have the package under another name, such as tensorflow-cpu.
        name = next((n for n in finding.packages if n.startswith(name or known.package)), name)
        return name or known.package, known.version, known.fixed_in
    # Nearly every line uses NumPy, so it is the last to be suspected.
    names = sorted(finding.packages, key=lambda name: name == "numpy")
    return (names[0], finding.packages[names[0]], None) if names else None


def _pip(python: str, *words: str) -> str:
    """Run pip with wheels only, since building a release would run its code outside any trial."""
    command = [sys.executable, "-m", "pip", *words, "--python-version", python]
    command += ["--only-binary", ":all:", "--disable-pip-version-check", "--no-input"]
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=_SECONDS_TO_INSTALL)
    except subprocess.TimeoutExpired:
        raise StanchError("pip took too long") from None
    if done.returncode:
        raise StanchError(f"pip failed: {''.join(done.stderr.strip().splitlines()[-1:])}")
    return done.stdout


def later_releases(name: str, own: str, python: str) -> list[str]:
    """Return the later releases that have a wheel for the job's Python, oldest first."""
    listed = "".join(
        re.findall(r"Available versions: (.*)", _pip(python, "index", "versions", name))
    )
    try:
        floor, found = Version(Version(own).public), map(Version, listed.split(", "))
        return [str(v) for v in sorted({Version(v.public) for v in found}) if v > floor]
    except InvalidVersion as error:
        raise StanchError(f"{name} has an {str(error).lower()}") from None


def install(name: str, release: str, python: str, folder: Path) -> None:
    """Install a release without its dependencies, so that a trial differs in one thing only."""
    _pip(python, "install", "--quiet", "--no-deps", "--target", str(folder), f"{name}=={release}")


def first_to_cure(
    releases: list[str], hint: str | None, cures: Callable[[str], bool | None]
) -> str | None:
    """Bisect for the oldest release that cures. `cures` returns None if the job cannot run."""
    low, high, best = 0, len(releases), None
    guess = releases.index(hint) if hint in releases else high - 1
    for _ in range(_MOST_TRIALS):
        if low >= high:
            break
        outcome = cures(releases[guess])
        best = releases[guess] if outcome else best
        low, high = (guess + 1, high) if outcome is False else (low, guess)
        # The catalogue has tried the release before this one.
        if outcome and releases[guess] == hint:
            break
        guess = (low + high) // 2 if best or outcome is None else high - 1
    return best

"""Builds a GPU that needs no hardware: a device for PyTorch, a driver and NVML.

It has two cards of 1 GB. Run this file with the Python that has PyTorch.
"""

import importlib.util
import os
import subprocess
from pathlib import Path

SOURCES = Path(__file__).parent / "stand_in"
BUILT = Path(__file__).parents[2] / ".tools" / "card"


def variables(ledger: Path) -> dict[str, str]:
    """Return the environment for the stand-in. Programs with the same `ledger` share the cards."""
    ledger.mkdir(exist_ok=True)
    return {
        "STAND_IN_LEDGER": str(ledger),
        "LD_LIBRARY_PATH": str(BUILT),
        "PYTHONPATH": str(SOURCES),
    }


def build() -> None:
    torch = Path(importlib.util.find_spec("torch").origin).parent
    BUILT.mkdir(parents=True, exist_ok=True)
    os.chdir(BUILT)
    for source, name in (("driver.c", "libcuda.so.1"), ("nvml.c", "libnvidia-ml.so.1")):
        command = ["cc", "-shared", "-fPIC", SOURCES / source, f"-Wl,-soname,{name}", "-o", name]
        subprocess.run(command, check=True)
    command = [
        "c++",
        "-std=c++20",
        "-shared",
        "-fPIC",
        SOURCES / "backend.cpp",
        f"-I{torch}/include",
    ]
    command += [
        f"-L{torch}/lib",
        "-lc10",
        "-ltorch_cpu",
        "libcuda.so.1",
        "-o",
        "libstand_in_card.so",
    ]
    subprocess.run(command, check=True)


if __name__ == "__main__":
    build()

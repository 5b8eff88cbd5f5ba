"""Finds the Pythons that jobs are tested on. As a script, it prints the path of one."""

import glob
import os
import shutil
import subprocess
import sys
from pathlib import Path

SUPPORTED = ("3.7", "3.8", "3.9", "3.10", "3.11", "3.12", "3.13", "3.14", "3.15")
ROOT = Path(__file__).parents[2]


def find_python(version):
    pyenv = os.environ.get("PYENV_ROOT", os.path.expanduser("~/.pyenv"))
    candidates = [
        *glob.glob(f"{ROOT}/.pythons/{version}/bin/python"),
        *glob.glob(f"{pyenv}/versions/{version}.*/bin/python"),
        *filter(None, [shutil.which(f"python{version}")]),
    ]
    for python in candidates:
        if subprocess.run([python, "-c", ""], capture_output=True).returncode == 0:
            return python
    return None


if __name__ == "__main__":
    print(find_python(sys.argv[1]) or sys.exit(1))

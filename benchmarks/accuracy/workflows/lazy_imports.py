"""Imports its libraries one after another, as plugins are met."""

import argparse
import importlib
import time

parser = argparse.ArgumentParser()
parser.add_argument("--seconds", type=float, default=60)
args = parser.parse_args()
deadline = time.time() + args.seconds

for name in ("numpy", "scipy.stats", "pandas", "matplotlib.figure", "pyarrow.dataset", "polars"):
    importlib.import_module(name)
    time.sleep(6)
while time.time() < deadline:
    sorted(range(1000), key=str)
    time.sleep(0.02)

"""A trimmed list of Polars frames."""

import argparse
import time

import numpy as np
import polars as pl

parser = argparse.ArgumentParser()
parser.add_argument("--seconds", type=float, default=60)
args = parser.parse_args()
deadline = time.time() + args.seconds

WINDOW = 2500
recent = []
while time.time() < deadline:
    recent.append(pl.DataFrame({"reward": np.random.rand(8192)}).select(pl.col("reward") * 2))
    del recent[:-WINDOW]
    time.sleep(0.07)

"""A finite loop keeps one row of each batch, and with it the batch."""

import argparse
import sys
import time

import numpy as np

parser = argparse.ArgumentParser()
parser.add_argument("--seconds", type=float, default=60)
args = parser.parse_args()
deadline = time.time() + args.seconds


def survey(batches):
    rows = []
    for _ in range(batches):
        batch = np.random.rand(128, 64)  # CULPRIT
        rows.append(batch[0])  # CULPRIT
        time.sleep(0.05)
        if time.time() > deadline:
            sys.exit()
    return np.stack(rows)


survey(5000)

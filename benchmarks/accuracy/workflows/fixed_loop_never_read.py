"""A loop of fixed length keeps activations that nothing reads again."""

import argparse
import sys
import time

import numpy as np

parser = argparse.ArgumentParser()
parser.add_argument("--seconds", type=float, default=60)
args = parser.parse_args()
deadline = time.time() + args.seconds


def fit(steps):
    weights, seen = np.zeros(64), []
    for step in range(steps):
        hidden = np.random.rand(64, 64)  # CULPRIT
        weights += 0.01 * hidden[0]
        seen.append(hidden)  # CULPRIT
        time.sleep(0.04)
        if time.time() > deadline:
            sys.exit()
    return weights


fit(6000)

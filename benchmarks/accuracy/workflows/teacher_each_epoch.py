"""A copy of the weights is kept after each epoch of 16 s."""

import argparse
import copy
import time

import numpy as np

parser = argparse.ArgumentParser()
parser.add_argument("--seconds", type=float, default=60)
args = parser.parse_args()
deadline = time.time() + args.seconds

weights, teachers, epoch = {"dense": np.random.rand(3_000_000)}, {}, 0
while time.time() < deadline:
    for _ in range(160):
        weights["dense"][:1000] *= 0.999
        time.sleep(0.1)
    teachers[epoch] = copy.deepcopy(weights)  # CULPRIT
    epoch += 1

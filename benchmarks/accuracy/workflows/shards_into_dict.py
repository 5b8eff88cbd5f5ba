"""Loads 600 shards into a dict for 40 s, and then trains on them."""

import argparse
import time

import numpy as np

parser = argparse.ArgumentParser()
parser.add_argument("--seconds", type=float, default=60)
args = parser.parse_args()
deadline = time.time() + args.seconds


def load(names):
    shards = {}
    for name in names:
        shards[name] = np.random.rand(20_000)
        time.sleep(0.066)
    return shards


shards = load([f"part-{n:04}" for n in range(600)])
while time.time() < deadline:
    sum(shard[:10].sum() for shard in shards.values())
    time.sleep(0.05)

"""The driver keeps the ObjectRef of each rollout."""

import argparse
import os
import time

import ray

parser = argparse.ArgumentParser()
parser.add_argument("--seconds", type=float, default=60)
args = parser.parse_args()
deadline = time.time() + args.seconds

ray.init(num_cpus=1, include_dashboard=False, object_store_memory=600 << 20)
roll_out = ray.remote(lambda: os.urandom(400_000))
history = {}
while time.time() < deadline:
    result = roll_out.remote()
    ray.wait([result])
    history[len(history)] = result  # CULPRIT
    time.sleep(0.25)

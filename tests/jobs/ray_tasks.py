"""A healthy Ray job. It runs many small tasks, or with `store` slowly fills the object store."""

import os
import sys
import time

import ray

ray.init(num_cpus=1, include_dashboard=False, object_store_memory=400 << 20)
step = ray.remote(lambda: None)
kept = []
while True:
    if sys.argv[1:] == ["store"]:
        kept = [*kept[-1500:], ray.put(os.urandom(200_000))]
    else:
        ray.get([step.remote() for _ in range(20)])
    time.sleep(0.1)

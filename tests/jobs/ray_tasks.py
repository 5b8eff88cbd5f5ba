"""A Ray job that runs many small tasks. `store` slowly fills the object store; `refs` leaks."""

import os
import sys
import time

import ray

ray.init(num_cpus=1, include_dashboard=False, object_store_memory=400 << 20)
step = ray.remote(lambda: None)
roll_out = ray.remote(lambda: os.urandom(300_000))
kept = []
while True:
    if sys.argv[1:] == ["store"]:
        kept = [*kept[-1500:], ray.put(os.urandom(200_000))]
    elif sys.argv[1:] == ["refs"]:
        kept.append({"rollout": roll_out.remote()})
    else:
        ray.get([step.remote() for _ in range(20)])
    time.sleep(0.1)

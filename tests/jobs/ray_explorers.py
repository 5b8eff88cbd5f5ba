"""One explorer on each node, as nodes come. It leaks unless its node is the head."""

import json
import os
import sys
import time

import ray


@ray.remote(num_cpus=1)
class Explorer:
    def __init__(self):
        self.frames = []
        self.steps = 0

    def explore(self, leaks):
        for _ in range(10):
            self.frames.append(os.urandom(30_000))
            self.steps += 1
            time.sleep(0.02)
        if not leaks:
            self.frames.clear()

    def surroundings(self):
        import their_module

        names = ("THEIR_VARIABLE", "THEIR_HOOK_RAN", "THEIR_SITE_RAN", "LD_PRELOAD")
        return [their_module.NAME, *map(os.environ.get, names)]


ray.init(sys.argv[1], runtime_env=json.loads(sys.argv[2]))
explorers = {}
while not os.path.exists(sys.argv[3]):
    for name in {"head", "early", "late"} & ray.cluster_resources().keys() - explorers.keys():
        explorers[name] = Explorer.options(resources={name: 1}).remote()
        print(json.dumps(ray.get(explorers[name].surroundings.remote())), flush=True)
    calls = [explorer.explore.remote(name != "head") for name, explorer in explorers.items()]
    ray.wait(calls, num_returns=len(calls), timeout=0.5)

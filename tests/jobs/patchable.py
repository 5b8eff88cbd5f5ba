"""Many leaks at once, each of a kind that has a patch."""

import collections
import functools
import logging
import os
import queue
import time

import numpy as np
import torch

log = logging.getLogger("job")
layer = torch.nn.Linear(64, 64)


@functools.lru_cache(None, typed=True)
def render(step):
    return os.urandom(20_000)


class Meter:
    def __init__(self):
        self.average = self.objective = 0.0

    def add(self, value):
        self.average = 0.9 * self.average + value

    def add_to_objective(self):
        self.objective += layer(torch.randn(128, 64)).sum()

    def learn(self):
        scaled = self.objective / 10
        scaled.backward()


def main():
    frames, by_step, backlog, meter = [], {}, queue.Queue(), Meter()
    crops = collections.deque(maxlen=10**6)
    seen, hidden = set(), torch.zeros(128, 64)
    for step in range(10**9):
        seen.add(os.urandom(20_000))
        _, hidden = step, layer(hidden).tanh()
        frames.append(os.urandom(20_000))
        by_step[step] = os.urandom(20_000)
        backlog.put(os.urandom(20_000))
        render(step)
        crops.append((np.random.rand(5000)[:4], step))
        meter.add(layer(torch.randn(128, 64)).mean())
        meter.add_to_objective()
        if step % 5 == 0:
            handler = logging.FileHandler(os.devnull)
            log.addHandler(handler)
        if os.path.exists("stop") and step > 50:
            break
        time.sleep(0.04)


main()

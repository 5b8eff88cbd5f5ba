"""The leak is freed when training returns, and the job exports for 20 s more."""

import argparse
import time

import numpy as np

parser = argparse.ArgumentParser()
parser.add_argument("--seconds", type=float, default=60)
args = parser.parse_args()
deadline = time.time() + args.seconds


class Learner:
    def __init__(self):
        self.advantages = []

    def train(self, until):
        while time.time() < until:
            self.advantages.append(np.random.rand(4096))  # CULPRIT
            time.sleep(0.03)


Learner().train(deadline - 20)
while time.time() < deadline:
    time.sleep(0.1)

"""The three arrays of one buffer fill in step."""

import argparse
import time

import numpy as np

parser = argparse.ArgumentParser()
parser.add_argument("--seconds", type=float, default=60)
args = parser.parse_args()
deadline = time.time() + args.seconds


class Buffer:
    def __init__(self, size):
        self.states = np.zeros((size, 2048), np.float32)
        self.next_states = np.zeros((size, 2048), np.float32)
        self.goals = np.zeros((size, 1024), np.float32)
        self.at = 0

    def add(self, state):
        self.states[self.at] = self.next_states[self.at] = state
        self.goals[self.at] = state[:1024]
        self.at = (self.at + 1) % len(self.states)


buffer = Buffer(20_000)
while time.time() < deadline:
    buffer.add(np.random.rand(2048))
    time.sleep(0.02)

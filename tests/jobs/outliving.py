"""Containers that keep more than the code can get at, or that outlive their round."""

import ctypes
import itertools
import os
import random
import time

import numpy as np

WINDOW = 5
libc = ctypes.CDLL(None)
libc.malloc.restype = ctypes.c_void_p
rng = random.Random(0)


def frame():
    return os.urandom(20_000)


def solve(passes=[]):  # noqa: B006
    passes.append(frame())
    return sum(map(len, passes[:1]))


def tap():
    captured = {"encoder": []}

    def hook(name):
        captured[name].append(frame())

    hooks.append(hook)
    return captured


def decode():
    block = libc.malloc(20_000)
    ctypes.memset(block, 1, 20_000)
    return 0


class Learner:
    trace = []  # noqa: RUF012

    def act(self):
        self.trace.append(frame())


class Recorder:
    def __init__(self):
        self.video, self.rewards = [], []

    def reset(self):
        self.steps = 0

    def step(self):
        self.video.append(frame())
        self.rewards.append(1)

    def length(self):
        return sum(1 for _ in self.video)


class Metric:
    def __init__(self):
        self.clear()

    def clear(self):
        self.outputs = []

    def add(self):
        self.outputs.append(frame())

    def compute(self):
        return sum(1 for _ in self.outputs)


class Result:
    def __init__(self, score):
        self.score, self.logits = score, frame()


class Node:
    def __init__(self, parent):
        self.parent, self.board = parent, frame()


class Generation:
    def __init__(self):
        self.champion = np.ones((50, 50))[0]


class Replay:
    def __init__(self):
        self.screens, self.actions = [], []

    def add(self, step):
        self.screens.append((step, frame()))
        self.actions.append(step)
        place = random.randrange(len(self.screens))
        assert self.screens[place][0] == self.actions[place]


hooks = []


def main():
    states, candidates, episodes, results = [], [], [], []
    recorder, metric = Recorder(), Metric()
    features = tap()
    lineage = []
    root, replay, batches = None, Replay(), itertools.cycle(iter(frame, None))
    bank, total = np.zeros((1, 500)), 0
    for step in range(10**9):
        states.append((rng.random(), frame()))
        candidates.append({"score": rng.random(), "weights": frame()})
        episodes.append({"return": rng.random(), "frames": frame()})
        results.append(Result(rng.random()))
        bank = np.concatenate([bank, np.full((4, 500), step)])
        total += sum(value for value, _ in states[-WINDOW:]) + bank[-8:].sum()
        solve(), decode(), Learner().act(), recorder.step(), metric.add(), hooks[0]("encoder")
        root = Node(root)
        generation = Generation()
        lineage.append(generation)
        replay.add(step), next(batches)
        assert features["encoder"][-1]
        if step % 10 == 0:
            recorder.length(), recorder.reset()
            metric.compute()
        if os.path.exists("stop") and step >= 50:
            break
        time.sleep(0.04)
    print(total, max(candidates, key=lambda candidate: candidate["score"])["score"])
    print(sum(each["return"] for each in episodes), sum(each.score for each in results))


main()

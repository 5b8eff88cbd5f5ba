"""Containers of which the code needs only the best items, or those of one round."""

import os
import random
import time

import numpy as np

TOP = 3
rng = random.Random(0)


def item():
    return np.full(2500, rng.random())


def run(step):
    return {"step": step, "score": rng.random(), "weights": item()}


class Logger:
    def __init__(self):
        self.series = {"reward": [], "value": []}

    def store(self, key):
        self.series[key].append(item())

    def show(self):
        lists = self.series.values()
        self.sizes = [len(np.concatenate(values)) for values in lists]


class Callback:
    def __init__(self):
        self.activations, self.infos = [], []

    def on_step(self):
        self.activations.append(item())
        self.infos.append(item())

    def on_log(self):
        self.peak = max(each[0] for each in self.activations)

    def on_rollout_end(self):
        self.mean_info()

    def mean_info(self):
        return sum(info[0] for info in self.infos) / len(self.infos)


def call_back(*events):
    """As a library does, by name."""
    for event in events:
        getattr(callback, f"on_{event}")()


callback = Callback()
scores, models, snapshots, ranked, runs, by_step = [], {}, [], [], [], {}
outputs, targets, clip, curve, everything, drawn = [], [], [], [], [], {}
guesses, truths = [], []
logger, record, drift = Logger(), 0, 0
for step in range(10**9):
    models[step] = item()
    snapshots.append(item())
    scores.append(rng.random())
    ranked.append((rng.random(), item()))
    ranked.sort(key=lambda pair: pair[0])
    leaders = [score for score, _ in ranked[:TOP]]
    runs.append(run(step))
    by_step[step] = item()
    if step >= 4:
        drift += by_step[step][0] - by_step[step - 4][0]
    outputs.append(item())
    targets.append(item())
    clip.append(item())
    logger.store("reward"), logger.store("value")
    guesses.append(item())
    truths.append(0.5)
    curve.append(item())
    everything.append(item())
    drawn[step] = item()
    callback.on_step()
    if step % 10 == 9:
        call_back("log", "log", "rollout_end")
        for _ in range(2):
            error = np.stack(outputs) - np.stack(targets)
        logger.show()
        miss = sum(guess[0] - truths[place] for place, guess in enumerate(guesses))
        np.save("curve.npy", [each[0] for each in curve])
        if 1 / step > record:
            record = 1 / step
            np.save("clip.npy", np.stack(clip))
            clip = []
    if os.path.exists("stop") and step >= 55:
        break
    time.sleep(0.04)
best = int(np.argmax(scores))
print(models[best][0], snapshots[int(np.argmin(scores))][0], leaders, drift, error[-10:].sum())
print(sum(each["score"] for each in runs))
print(max(runs, key=lambda each: each["score"])["weights"][0])
print(miss, sum(truths), callback.mean_info())
print(np.sum(everything), drawn[rng.randrange(step)][0], np.load("curve.npy").sum())

"""Containers of which the code reads more than one end, so that a plain cap would break it."""

import copy
import heapq
import os
import random
import time
from collections import Counter, defaultdict

import numpy as np
import torch

rng = random.Random(0)
torch.manual_seed(0)
layer = torch.nn.Linear(70, 70)


def item():
    return np.full(2500, rng.random())


class Callback:
    def __init__(self):
        self.scores, self.by_epoch, self.infos, self.ready = [], {}, [], {}
        self.outputs, self.labels, self.series = [], [], defaultdict(list)
        self.archive, self.taken = np.zeros((1, 2500)), 0

    def on_step(self, step, key):
        self.scores.append(rng.random())
        self.by_epoch[step] = item()
        self.infos.extend([{"reward": rng.random(), "screen": item()}])
        self.ready[step] = item()
        self.outputs.append(item())
        self.labels.append(step)
        self.series[key].append(item())
        self.archive = np.concatenate([self.archive, item()[None]])

    def take(self):
        self.taken += 1
        return self.ready[self.taken - 1][0]

    def error(self):
        return (np.stack(self.outputs)[:, 0] - np.array(self.labels))[-5:].sum()

    def summary(self):
        return [np.stack(values)[-1, 0] for values in self.series.values()]

    def on_train_end(self):
        self.best_epoch = int(np.argmin(self.scores))
        print(self.by_epoch[self.best_epoch][0], sum(info["reward"] for info in self.infos))


callback, visits = Callback(), Counter()
states, models, joined, hardest, candidates, seen, episodes = [], [], [], [], [], [], []
for step in range(10**9):
    callback.on_step(step, "loss")
    taken = callback.take()
    with torch.no_grad():
        layer.weight += 1
    states.append((step, item(), layer.weight.detach().clone()))
    models.append(copy.deepcopy(layer))
    joined.append(item())
    heapq.heappush(hardest, (rng.random(), item()))
    candidates.append((rng.random(), item()))
    visits[item().tobytes()] += 1
    seen.append(item())
    highest = max(each[0] for each in reversed(seen)) >= seen[-1][0]
    nearest = np.abs(callback.archive - callback.archive[-1:]).sum(1).min()
    episode = [item()]
    episodes.append(episode)
    episode.append(step)
    if step % 10 == 9:
        callback.error(), callback.summary()
    if os.path.exists("stop") and step >= 59:
        break
    time.sleep(0.04)
callback.on_train_end()
ranked = sorted(candidates, key=lambda pair: pair[0])
print(taken, highest, nearest, callback.error(), callback.summary(), np.stack(joined).sum())
print(sum(step * array[0] + weight.sum().item() for step, array, weight in states))
print(sum(model(torch.ones(70)).sum().item() for model in models))
print([score for score, _ in ranked[:3]], [score for score, _ in heapq.nlargest(2, hardest)])
print(sum(each[-1] for each in episodes))

"""Rewards sampled translations by BLEU in a policy-gradient loop (sacreBLEU 2.0.0)."""

import argparse
import collections
import time

import numpy as np
from sacrebleu.metrics import BLEU

LETTERS = [chr(code) for code in range(0x430, 0x450)]


def ticks(seconds, hz):
    """Yield step numbers at a fixed rate until the time is up."""
    print("training started", flush=True)
    start, step = time.monotonic(), 0
    while (now := time.monotonic() - start) < seconds:
        time.sleep(max(0.0, step / hz - now))
        yield step
        step += 1
    print("training finished", flush=True)


class Translator:
    def __init__(self, rng):
        self.rng = rng
        self.words = ["".join(rng.choice(LETTERS, rng.integers(7, 15))) for _ in range(2000)]
        self.fidelity = 0.6

    def sample(self, target):
        kept = self.rng.random(len(target)) < self.fidelity
        return np.where(kept, target, self.rng.integers(len(self.words), size=len(target))), kept.mean()

    def decode(self, ids):
        return " ".join([self.words[n] for n in ids.tolist()])  # CULPRIT

    def update(self, advantage, kept):
        self.fidelity = min(0.8, self.fidelity + 1e-3 * advantage * (kept - self.fidelity))


def reward(metric, hypothesis, reference):
    return metric.corpus_score([hypothesis], [[reference]]).score  # CULPRIT


def main(seconds, fixed):
    rng = np.random.default_rng(0)
    translator = Translator(rng)
    metric = BLEU(tokenize="none" if fixed else "13a")
    rewards = collections.deque([0.0], maxlen=100)
    for _ in ticks(seconds, 50):
        target = rng.integers(len(translator.words), size=70)
        ids, kept = translator.sample(target)
        score = reward(metric, translator.decode(ids), translator.decode(target))
        translator.update(score - sum(rewards) / len(rewards), kept)
        rewards.append(score)
    print(f"mean reward {np.mean(rewards):.1f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30)
    parser.add_argument("--fixed", action="store_true")
    main(**vars(parser.parse_args()))

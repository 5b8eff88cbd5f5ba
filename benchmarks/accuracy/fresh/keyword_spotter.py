"""Logistic regression on spectrograms of randomly augmented tones."""

import argparse
import time
from functools import lru_cache

import numpy as np


def ticks(seconds, hz):
    """Yield step numbers at a fixed rate until the time is up."""
    start, step = time.monotonic(), 0
    while (now := time.monotonic() - start) < seconds:
        time.sleep(max(0.0, step / hz - now))
        yield step
        step += 1


class Clip:
    def __init__(self, rng):
        self.label = int(rng.integers(2))
        pitch = (0.3 + 0.25 * self.label) * rng.uniform(0.9, 1.1)
        self.samples = np.sin(pitch * np.arange(4096)) + rng.normal(size=4096)

    @lru_cache(maxsize=None)
    def spectrogram(self):
        frames = self.samples.reshape(-1, 128) * np.hanning(128)
        return np.log1p(np.abs(np.fft.rfft(frames)))

    def features(self):
        return np.concatenate([self.spectrogram().mean(0) - 1.8, self.spectrogram().std(0)])


def main(seconds):
    rng = np.random.default_rng(18)
    weights = np.zeros(130)
    for step in ticks(seconds, 4):
        clips = [Clip(rng) for _ in range(6)]
        x = np.stack([clip.features() for clip in clips])
        y = np.array([clip.label for clip in clips])
        p = 1 / (1 + np.exp(-x @ weights))
        weights -= 0.1 * x.T @ (p - y) / len(y)
        if step % 20 == 0:
            print(f"{step} brier score {np.mean((p - y) ** 2):.4f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30)
    main(**vars(parser.parse_args()))

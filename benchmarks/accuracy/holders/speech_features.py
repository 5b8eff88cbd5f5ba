"""Estimate feature means over utterances, caching the decoded spectrograms."""

import argparse
import time
from collections import OrderedDict

import numpy as np

UTTERANCES = 2_000_000
BANDS = 80


def decode(utterance):
    rng = np.random.default_rng(utterance)
    return rng.random((rng.integers(150, 350), BANDS), dtype=np.float32)


class Spectrograms:
    def __init__(self, budget_mb):
        self.budget = budget_mb << 20
        self.used = 0
        self.decoded = OrderedDict()

    def __getitem__(self, utterance):
        if utterance in self.decoded:
            self.decoded.move_to_end(utterance)
            return self.decoded[utterance]
        spectrogram = self.decoded[utterance] = decode(utterance)
        self.used += spectrogram.nbytes
        while self.used > self.budget:
            _, oldest = self.decoded.popitem(last=False)
            self.used -= oldest.nbytes
        return spectrogram


def main(args):
    rng = np.random.default_rng(1)
    corpus, means = Spectrograms(budget_mb=240), np.zeros(BANDS)
    begin = time.monotonic()
    while (elapsed := time.monotonic() - begin) < args.seconds:
        for utterance in rng.integers(UTTERANCES, size=2).tolist():
            means += 0.01 * (corpus[utterance].mean(axis=0) - means)
        time.sleep(0.1 - elapsed % 0.1)
    print(f"mean {means.mean():.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60)
    main(parser.parse_args())

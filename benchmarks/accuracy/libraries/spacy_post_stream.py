"""Tokenises a stream of posts with links and handles for a topic model (spaCy 3.7.5)."""

import argparse
import random
import re
import time
import zlib

import numpy as np
import spacy

WORDS = "the new match goal team vote poll rain storm film song price rises today late".split()
ONE_OFF = re.compile(r"@\w+|https://\S+|\b[0-9a-f]{32}\b")


def ticks(seconds, hz):
    """Yield step numbers at a fixed rate until the time is up."""
    print("training started", flush=True)
    start, step = time.monotonic(), 0
    while (now := time.monotonic() - start) < seconds:
        time.sleep(max(0.0, step / hz - now))
        yield step
        step += 1
    print("training finished", flush=True)


def fetch(rng):
    words = rng.choices(WORDS, k=9)
    words.insert(0, f"@user{rng.getrandbits(40)}")
    words.append(f"{rng.getrandbits(128):032x}")
    words.append(f"https://example.org/p/{rng.getrandbits(200):x}")
    return " ".join(words)


class Featuriser:
    def __init__(self, fixed):
        self.nlp = spacy.blank("en")
        self.fixed = fixed

    def bag(self, post):
        if self.fixed:
            post = ONE_OFF.sub("_", post)
        doc = self.nlp(post)  # CULPRIT
        words = [token.text for token in doc if token.is_alpha and not token.is_stop]
        return [zlib.crc32(word.encode()) % 256 for word in words]


def main(seconds, fixed):
    rng = random.Random(0)
    featuriser = Featuriser(fixed)
    topics = np.random.default_rng(0).random((8, 256))
    for _ in ticks(seconds, 20):
        bags = [featuriser.bag(fetch(rng)) for _ in range(10)]
        for bag in bags:
            topics[topics[:, bag].sum(axis=1).argmax(), bag] += 0.01
        topics /= topics.sum(axis=1, keepdims=True)
    print(f"strongest word weight {topics.max():.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30)
    parser.add_argument("--fixed", action="store_true")
    main(**vars(parser.parse_args()))

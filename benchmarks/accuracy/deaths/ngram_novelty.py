"""After training, a novelty metric indexes every 4-gram of the corpus."""

import argparse
import random
import time
from collections import Counter, defaultdict


def ticks(seconds, hz):
    """Yield step numbers at a fixed rate until the time is up."""
    start, step = time.monotonic(), 0
    while (now := time.monotonic() - start) < seconds:
        time.sleep(max(0.0, step / hz - now))
        yield step
        step += 1


def sentence(rng, words):
    return rng.choices(words, k=40)


def index_corpus(rng, words, sentences):
    seen_in = defaultdict(set)
    for number in range(sentences):
        tokens = sentence(rng, words)
        for start in range(len(tokens) - 3):
            seen_in[" ".join(tokens[start : start + 4])].add(number)  # CULPRIT
    return seen_in


def main(seconds):
    rng = random.Random(0)
    words = [f"word{n}" for n in range(5000)]
    unigrams = Counter()
    for _ in ticks(seconds, 50):
        unigrams.update(sentence(rng, words))
    seen_in = index_corpus(rng, words, 60_000)
    print("novel", " ".join(sentence(rng, words)[:4]) not in seen_in)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=8)
    main(parser.parse_args().seconds)

"""A perceptron for review sentiment in plain Python, with error analysis."""

import argparse
import random
import time
from collections import defaultdict


def ticks(seconds, hz):
    """Yield step numbers at a fixed rate until the time is up."""
    start, step = time.monotonic(), 0
    while (now := time.monotonic() - start) < seconds:
        time.sleep(max(0.0, step / hz - now))
        yield step
        step += 1


def review(rng):
    label = rng.choice((-1, 1))
    words = [f"w{n}" for n in rng.choices(range(900), k=120)]
    words += [f"{'good' if label * rng.gauss(0.3, 1) > 0 else 'bad'}{rng.randrange(20)}" for _ in range(8)]
    return words, label


def ngrams(words):
    return words + [f"{a} {b}" for a, b in zip(words, words[1:])]


def evaluate(weights, reviews, results=[]):
    for words, label in reviews:
        features = ngrams(words)
        score = sum(weights.get(feature, 0.0) for feature in features)
        results.append({"features": features, "label": label, "score": score})
    return results[-len(reviews) :]


def main(seconds):
    rng = random.Random(20)
    held_out = [review(rng) for _ in range(24)]
    weights = defaultdict(float)
    for step in ticks(seconds, 5):
        for _ in range(8):
            words, label = review(rng)
            if label * sum(weights[word] for word in words) <= 0:
                for word in words:
                    weights[word] += label
        results = evaluate(weights, held_out)
        if step % 25 == 0:
            right = sum(r["label"] * r["score"] > 0 for r in results)
            worst = min(results, key=lambda r: r["label"] * r["score"])
            print(f"{step} accuracy {right / len(results):.2f} hardest ends with {worst['features'][-1]!r}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30)
    main(**vars(parser.parse_args()))

"""Retrieves passages for queries and writes an audit record of each (ujson 5.9.0)."""

import argparse
import collections
import os
import time
from dataclasses import dataclass

import numpy as np
import ujson

WORDS = "données modèle requête réseau mémoire couche résultat entrée poids calcul".split()


def ticks(seconds, hz):
    """Yield step numbers at a fixed rate until the time is up."""
    print("training started", flush=True)
    start, step = time.monotonic(), 0
    while (now := time.monotonic() - start) < seconds:
        time.sleep(max(0.0, step / hz - now))
        yield step
        step += 1
    print("training finished", flush=True)


@dataclass
class Hit:
    passage: int
    score: float
    text: str


class Index:
    def __init__(self, rng):
        self.vectors = rng.standard_normal((600, 48))
        self.texts = [" ".join(rng.choice(WORDS, 320)) for _ in self.vectors]

    def search(self, query, k):
        scores = self.vectors @ query
        return [Hit(int(i), float(scores[i]), self.texts[i]) for i in np.argsort(-scores)[:k]]


def audit(log, step, hits, fixed):
    record = {"query": step, "hits": [repr(hit) for hit in hits] if fixed else hits}
    line = ujson.dumps(record, default=repr)  # CULPRIT
    log.write(line + "\n")


def main(seconds, fixed):
    rng = np.random.default_rng(0)
    index = Index(rng)
    popular = collections.Counter()
    margins = collections.deque(maxlen=200)
    with open(os.devnull, "w") as log:
        for step in ticks(seconds, 40):
            hits = index.search(rng.standard_normal(48), 5)
            popular.update(hit.passage for hit in hits)
            margins.append(hits[0].score - hits[1].score)
            audit(log, step, hits, fixed)
    print(f"mean margin {np.mean(margins):.2f}, {len(popular)} passages used")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30)
    parser.add_argument("--fixed", action="store_true")
    main(**vars(parser.parse_args()))

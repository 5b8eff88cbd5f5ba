"""Imitate an expert on a data set that is extended after every rollout."""

import argparse
import time
from dataclasses import dataclass, field

import numpy as np

WIDTH = 64


@dataclass
class Demonstrations:
    capacity: int
    rows: np.ndarray = field(default_factory=lambda: np.empty((0, WIDTH + 1)))

    def extend(self, states, actions):
        labelled = np.column_stack([states, actions])
        self.rows = np.concatenate([self.rows, labelled])  # CULPRIT

    def trim(self):
        self.rows = self.rows[-self.capacity :]

    def sample(self, rng, count):
        batch = self.rows[rng.integers(len(self.rows), size=count)]
        return batch[:, :-1], batch[:, -1]

    def warm(self):
        return len(self.rows) >= self.capacity // 100


@dataclass
class Ledger:
    capacity: int
    losses: list = field(default_factory=list)

    def note(self, loss):
        self.losses = [*self.losses, loss][-self.capacity :]


def main(args):
    rng = np.random.default_rng(8)
    expert, student = rng.normal(size=WIDTH), np.zeros(WIDTH)
    dataset = Demonstrations(capacity=12_000)
    ledger = Ledger(capacity=50)
    begin = time.monotonic()
    while (elapsed := time.monotonic() - begin) < args.seconds:
        visited = rng.normal(size=(400, WIDTH))
        dataset.extend(visited, visited @ expert)  # CULPRIT
        if args.fixed:
            dataset.trim()
        for _ in range(10 if dataset.warm() else 0):
            states, actions = dataset.sample(rng, 64)
            gap = actions - states @ student
            student += 1e-3 * gap @ states
            ledger.note(float(gap @ gap))
        time.sleep(0.5 - elapsed % 0.5)
    print(f"{len(dataset.rows)} rows, loss {sum(ledger.losses):.4f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--fixed", action="store_true")
    main(parser.parse_args())

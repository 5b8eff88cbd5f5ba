"""Refit a demand forecaster on each new window of a sales table."""

import argparse
import time

import numpy as np

FEATURES = 24


class Binner:
    """Turns each column into quantile bins."""

    edges = []  # CULPRIT

    def __init__(self, private):
        if private:
            self.edges = []

    def fit(self, table):
        for column in table.T:
            self.edges.append(np.sort(column)[::2].copy())  # CULPRIT
        return self

    def transform(self, table):
        pairs = zip(self.edges[-FEATURES:], table.T, strict=True)
        return np.stack([np.searchsorted(e, c) / len(e) for e, c in pairs], axis=1)


def fit(inputs, targets, rounds=6, evals={}):  # CULPRIT  # noqa: B006
    weights = np.zeros(FEATURES)
    for _ in range(rounds):
        residual = targets - inputs @ weights  # CULPRIT
        weights += 0.1 * residual @ inputs / len(inputs)
        evals.setdefault("train", []).append(residual)  # CULPRIT
    return weights, float(np.std(evals["train"][-1]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--fixed", action="store_true")
    args = parser.parse_args()

    rng = np.random.default_rng(3)
    best = float("inf")
    begin = time.monotonic()
    while (elapsed := time.monotonic() - begin) < args.seconds:
        table = rng.gamma(2.0, size=(1200, FEATURES))
        inputs = Binner(private=args.fixed).fit(table).transform(table)
        options = {"evals": {}} if args.fixed else {}
        _, error = fit(inputs, table[:, :3].sum(axis=1), **options)
        best = min(best, error)
        time.sleep(0.2 - elapsed % 0.2)
    print(f"best error {best:.3f}")


if __name__ == "__main__":
    main()

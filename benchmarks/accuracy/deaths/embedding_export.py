"""Leaks slowly, and will be killed during an export, long before its baseline meets the limit."""

import argparse
import time

import numpy as np


def ticks(seconds, hz):
    """Yield step numbers at a fixed rate until the time is up."""
    start, step = time.monotonic(), 0
    while (now := time.monotonic() - start) < seconds:
        time.sleep(max(0.0, step / hz - now))
        yield step
        step += 1


def export(table):
    exact = table.astype(np.float64)  # CULPRIT
    time.sleep(0.3)  # The upload.
    return exact[:, 0].sum()


def main(seconds):
    rng = np.random.default_rng(0)
    table = rng.random((160_000, 256), dtype=np.float32)
    hard_negatives = []
    for step in ticks(seconds, 10):
        rows = rng.integers(len(table), size=160)
        table[rows] *= 0.999
        hard_negatives.append(table[rows])  # CULPRIT
        if step % 80 == 70:
            export(table)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60)
    main(parser.parse_args().seconds)

"""Parses a compressed table through a generator into a list, and then trains on that."""

import argparse
import csv
import gzip
import os
import tempfile
import time

import numpy as np


def ticks(seconds, hz):
    """Yield step numbers at a fixed rate until the time is up."""
    start, step = time.monotonic(), 0
    while (now := time.monotonic() - start) < seconds:
        time.sleep(max(0.0, step / hz - now))
        yield step
        step += 1


def records(path, pause):
    with gzip.open(path, "rt") as file:
        for row in csv.reader(file):
            time.sleep(pause)
            yield np.repeat(np.array(row, float), 100)


def main(seconds, fixed):
    rng, examples = np.random.default_rng(0), []
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "table.csv.gz")
        np.savetxt(path, rng.random((5000, 40)), delimiter=",")
        for record in records(path, seconds * 0.7 / 5000):
            examples.append(record)
    for step in ticks(seconds * 0.25, 50):
        examples[step * 37 % len(examples)].sum()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=70)
    parser.add_argument("--fixed", action="store_true")
    main(**vars(parser.parse_args()))

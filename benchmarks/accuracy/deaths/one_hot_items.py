"""One-hot labels exceed `ulimit -d`; the launcher logs the error and exits."""

import argparse
import logging
import resource
import sys
import time

import numpy as np


def ticks(seconds, hz):
    """Yield step numbers at a fixed rate until the time is up."""
    start, step = time.monotonic(), 0
    while (now := time.monotonic() - start) < seconds:
        time.sleep(max(0.0, step / hz - now))
        yield step
        step += 1


def one_hot(labels, classes):
    encoded = np.zeros((len(labels), classes), dtype=np.float32)  # CULPRIT
    encoded[np.arange(len(labels)), labels] = 1
    return encoded


def experiment(seconds):
    rng = np.random.default_rng(0)
    users = rng.random((40_000, 256), dtype=np.float32)
    labels = rng.integers(12_000, size=len(users))
    prior = np.zeros(12_000)
    for _ in ticks(seconds, 20):
        prior += one_hot(rng.choice(labels, 32), len(prior)).mean(0)
    print("likelihood", (one_hot(labels, len(prior)) @ prior).mean())


def main(seconds):
    resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
    try:
        experiment(seconds)
    except Exception:
        logging.exception("the experiment failed")
        sys.exit(1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=6)
    main(parser.parse_args().seconds)

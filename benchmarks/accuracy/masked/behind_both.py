"""A 5 MB/min leak behind a buffer that fills at 100 MB/min and a 60 MB saw-tooth."""

import argparse
import time
from collections import deque

import numpy as np

RATE = 40


def observe(rng, size):
    return rng.integers(256, size=size, dtype=np.uint8)  # CULPRIT


def main(seconds, fixed):
    rng = np.random.default_rng(0)
    replay, episode, thumbnails = deque(maxlen=20_000), [], []
    start = time.monotonic()
    while (elapsed := time.monotonic() - start) < seconds:
        replay.append(observe(rng, 43_500))
        episode.append((replay[-1], observe(rng, 250_000)))
        thumbnails.append(observe(rng, 2050))  # CULPRIT
        if rng.random() < 0.01 or len(episode) == 6 * RATE:
            episode = []
        if fixed:
            thumbnails.clear()
        time.sleep((1 - elapsed * RATE % 1) / RATE)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--fixed", action="store_true")
    main(**vars(parser.parse_args()))

"""Learn part prototypes from point clouds that are split along a k-d tree."""

import argparse
import gc
import time

import numpy as np

POINTS, CHANNELS, DEPTH = 14_000, 6, 3


def load_scan(rng):
    return rng.random((POINTS, CHANNELS), dtype=np.float32)  # CULPRIT


def occupancy(cloud):
    cells = list(zip(*(cloud[:, :3].T * 16).astype(int).tolist(), strict=True))
    return len(set(cells)) / 16**3


def summarise(cloud, unlink):
    def split(rows, depth):  # CULPRIT
        if depth == DEPTH:
            return [cloud[rows].mean(axis=0)]  # CULPRIT
        low = cloud[rows, depth] < 0.5  # CULPRIT
        return split(rows[low], depth + 1) + split(rows[~low], depth + 1)  # CULPRIT

    parts = np.stack(split(np.arange(len(cloud)), 0)) * occupancy(cloud)
    if unlink:
        split = None
    return parts


def main(args):
    rng = np.random.default_rng(6)
    catalogue = [[f"scan{n}", n % 40] for n in range(120_000)]
    prototypes = np.zeros((40, 2**DEPTH, CHANNELS))
    gc.collect()  # Drop what loading left behind.
    begin = time.monotonic()
    while (elapsed := time.monotonic() - begin) < args.seconds:
        _, label = catalogue[rng.integers(len(catalogue))]
        parts = summarise(load_scan(rng), unlink=args.fixed)  # CULPRIT
        prototypes[label] += 0.1 * (parts - prototypes[label])
        time.sleep(0.25 - elapsed % 0.25)
    print(f"mean prototype {prototypes.mean():.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--fixed", action="store_true")
    main(parser.parse_args())

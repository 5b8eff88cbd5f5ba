"""Predict solubility from descriptors that are worked out once a molecule."""

import argparse
import time

import numpy as np

MOLECULES = 900
ATOMS = 110

descriptors = {}


def distances(molecule):
    if molecule not in descriptors:
        places = np.random.default_rng(molecule).random(ATOMS)
        descriptors[molecule] = np.abs(places[:, None] - places)
    return descriptors[molecule]


def main(args):
    rng, weights = np.random.default_rng(0), np.zeros(ATOMS)
    begin = time.monotonic()
    while (elapsed := time.monotonic() - begin) < args.seconds:
        batch = rng.integers(MOLECULES, size=20).tolist()
        inputs = np.stack([distances(molecule).mean(axis=0) for molecule in batch])
        weights += 1e-3 * (inputs.max(axis=1) - inputs @ weights) @ inputs
        time.sleep(0.1 - elapsed % 0.1)
    print(f"{len(descriptors)} molecules")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60)
    main(parser.parse_args())

# /// script
# requires-python = "==3.11.*"
# dependencies = ["matplotlib==3.11.2"]
# ///
"""Each pass draws a new image over the last one, on the same axes."""

import argparse
import time

import matplotlib.pyplot as plt
import numpy as np


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60)
    args = parser.parse_args()

    plt.switch_backend("agg")
    _, axes = plt.subplots()
    deadline = time.monotonic() + args.seconds
    while time.monotonic() < deadline:
        axes.imshow(np.random.rand(128, 128))
        time.sleep(0.2)


if __name__ == "__main__":
    main()

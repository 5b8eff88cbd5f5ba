# /// script
# requires-python = "==3.11.*"
# dependencies = ["matplotlib==3.11.2"]
# ///
"""Each pass makes a pyplot figure and never closes it."""

import argparse
import time

import matplotlib.pyplot as plt
import numpy as np


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60)
    args = parser.parse_args()

    plt.switch_backend("agg")
    deadline = time.monotonic() + args.seconds
    while time.monotonic() < deadline:
        _, axes = plt.subplots()
        axes.imshow(np.random.rand(256, 256))
        time.sleep(0.7)


if __name__ == "__main__":
    main()

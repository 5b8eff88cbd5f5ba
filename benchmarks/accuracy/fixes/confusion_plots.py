"""A classifier that saves its confusion matrix at each evaluation."""

import argparse
import tempfile
import time
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np


def ticks(seconds, hz):
    """Yield step numbers at a fixed rate until the time is up."""
    start, step = time.monotonic(), 0
    while (now := time.monotonic() - start) < seconds:
        time.sleep(max(0.0, step / hz - now))
        yield step
        step += 1


def draw_confusion(matrix):
    figure, axes = plt.subplots(figsize=(3, 3))
    axes.imshow(matrix)
    axes.set_axis_off()
    return figure


def main(seconds):
    plt.switch_backend("agg")
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        for step in ticks(seconds, 1.5):
            matrix = np.zeros((6, 6))
            np.add.at(matrix, tuple(rng.integers(6, size=(2, 200))), 1)
            draw_confusion(matrix).savefig(Path(folder, "confusion.png"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30)
    main(**vars(parser.parse_args()))

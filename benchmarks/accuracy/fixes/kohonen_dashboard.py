"""A self-organising map that keeps a picture of its weights up to date."""

import argparse
import time

import matplotlib.pyplot as plt
import numpy as np


def ticks(seconds, hz):
    """Yield step numbers at a fixed rate until the time is up."""
    start, step = time.monotonic(), 0
    while (now := time.monotonic() - start) < seconds:
        time.sleep(max(0.0, step / hz - now))
        yield step
        step += 1


class Dashboard:
    def __init__(self, path):
        self.path = path
        self.figure, self.axes = plt.subplots(figsize=(2, 2), dpi=60)

    def show(self, weights, step):
        self.axes.imshow(weights, interpolation="nearest")
        self.axes.set_title(f"step {step}")

    def save(self):
        self.figure.savefig(self.path)


def main(seconds):
    plt.switch_backend("Agg")
    rng = np.random.default_rng(8)
    weights = rng.random((128, 128, 3))
    rows, columns = np.mgrid[:128, :128]
    dashboard = Dashboard("map.png")
    for step in ticks(seconds, 2):
        for colour in rng.random((4, 3)):
            distance = ((weights - colour) ** 2).sum(-1)
            row, column = np.unravel_index(distance.argmin(), distance.shape)
            pull = np.exp(-((rows - row) ** 2 + (columns - column) ** 2) / 200)
            weights = weights + 0.2 * pull[..., None] * (colour - weights)
        dashboard.show(weights.clip(0, 1), step)
        if step % 10 == 0:
            print(f"step {step}: quantisation error {distance.min():.6f}")
    dashboard.save()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30)
    main(**vars(parser.parse_args()))

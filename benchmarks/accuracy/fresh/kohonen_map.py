"""A self-organising map of colours with a picture of the map."""

import argparse
import io
import time

import matplotlib
import numpy as np

matplotlib.use("Agg")
import matplotlib.pyplot as plt


def ticks(seconds, hz):
    """Yield step numbers at a fixed rate until the time is up."""
    start, step = time.monotonic(), 0
    while (now := time.monotonic() - start) < seconds:
        time.sleep(max(0.0, step / hz - now))
        yield step
        step += 1


class MapView:
    def __init__(self):
        self.fig, self.ax = plt.subplots(figsize=(3, 3))

    def show(self, grid, step):
        self.ax.imshow(grid, interpolation="nearest")
        self.ax.set_title(f"step {step}")

    def export(self):
        out = io.BytesIO()
        self.fig.savefig(out, format="png", dpi=40)
        return out.getvalue()


def pull(grid, colour, radius):
    distance = ((grid - colour) ** 2).sum(-1)
    row, col = np.unravel_index(distance.argmin(), distance.shape)
    axis = np.arange(len(grid))
    near = np.exp(-((axis[:, None] - row) ** 2 + (axis - col) ** 2) / (2 * radius**2))
    grid += 0.3 * near[..., None] * (colour - grid)
    return distance.min()


def main(seconds):
    rng = np.random.default_rng(12)
    grid, view = rng.random((128, 128, 3)), MapView()
    for step in ticks(seconds, 3):
        error = np.mean([pull(grid, colour, 4 + 20 / (1 + step / 30)) for colour in rng.random((4, 3))])
        view.show(grid, step)
        if step % 15 == 0:
            print(f"{step} quantisation error {error:.5f}")
    print("picture ready:", bool(view.export()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30)
    main(**vars(parser.parse_args()))

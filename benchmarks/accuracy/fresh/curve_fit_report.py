"""Fit a curve with random features and draw the fit after every epoch."""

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


def plot_fit(x, y, predicted, epoch):
    fig, ax = plt.subplots(figsize=(7, 5))
    ax.plot(x, y, ".")
    ax.plot(x, predicted)
    ax.set(title=f"epoch {epoch}", xticks=[-3, 0, 3], yticks=[-1, 0, 1])
    image = io.BytesIO()
    fig.savefig(image, format="png")
    return image.getvalue()


def main(seconds):
    rng = np.random.default_rng(11)
    x = np.linspace(-3, 3, 200)
    y = np.sin(2 * x) + 0.1 * rng.normal(size=200)
    features = np.cos(np.outer(x, 2 * rng.normal(size=40)) + rng.uniform(0, 6.28, 40))
    weights = np.zeros(40)
    for step in ticks(seconds, 10):
        error = features @ weights - y
        weights -= 0.02 * features.T @ error / len(x)
        if step % 13 == 0:
            png = plot_fit(x, y, features @ weights, step // 13)
            print(f"epoch {step // 13} mse {np.mean(error**2):.4f} plot {len(png)} bytes")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30)
    main(**vars(parser.parse_args()))

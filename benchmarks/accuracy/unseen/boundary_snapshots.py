"""Logistic regression that saves a picture of its decision boundary after each epoch."""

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


def expand(points):
    x, y = points[..., 0], points[..., 1]
    return np.stack([np.ones_like(x), x, y, x * x, y * y, x * y], axis=-1)


def plot_boundary(weights, points, labels):
    grid = np.stack(np.meshgrid(np.linspace(-3, 3, 40), np.linspace(-3, 3, 40)), axis=-1)
    plt.figure(figsize=(4, 4))
    plt.contourf(grid[..., 0], grid[..., 1], expand(grid) @ weights, levels=6)
    plt.scatter(points[:60, 0], points[:60, 1], c=labels[:60], s=6)
    plt.axis("off")
    plt.savefig("boundary.png")


def main(seconds):
    plt.switch_backend("Agg")
    rng = np.random.default_rng(9)
    points = rng.normal(size=(500, 2))
    labels = ((points**2).sum(1) < 1.4).astype(float)
    features, weights = expand(points), np.zeros(6)
    for epoch in ticks(seconds, 1):
        for _ in range(10):
            probability = 0.5 + 0.5 * np.tanh(features @ weights / 2)
            weights -= 0.1 * features.T @ (probability - labels) / len(labels)
        plot_boundary(weights, points, labels)
        print(f"epoch {epoch}: accuracy {np.mean((probability > 0.5) == labels):.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30)
    main(**vars(parser.parse_args()))

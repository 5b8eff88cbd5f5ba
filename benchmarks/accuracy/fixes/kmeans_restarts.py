"""K-means restarted from random centres, keeping the tightest clustering."""

import argparse
import time

import numpy as np


def ticks(seconds, hz):
    """Yield step numbers at a fixed rate until the time is up."""
    start, step = time.monotonic(), 0
    while (now := time.monotonic() - start) < seconds:
        time.sleep(max(0.0, step / hz - now))
        yield step
        step += 1


def lloyd(points, centres, iterations=6, assignments=[]):  # noqa: B006
    for _ in range(iterations):
        distances = (centres**2).sum(1) - 2 * points @ centres.T
        nearest = distances.argmin(1)
        assignments.append(nearest)
        centres = np.array([points[nearest == k].mean(0) if k in nearest else c for k, c in enumerate(centres)])
    unsettled = np.mean(assignments[-1] != assignments[-2])
    return ((points - centres[nearest]) ** 2).sum(1).mean(), unsettled


def main(seconds):
    rng = np.random.default_rng(16)
    points = rng.normal(size=(6000, 2)) + 4 * rng.integers(2, size=(6000, 2))
    best = float("inf")
    for restart in ticks(seconds, 3):
        inertia, unsettled = lloyd(points, rng.choice(points, 4, replace=False))
        best = min(best, inertia)
        if restart % 15 == 0:
            print(f"restart {restart}: best inertia {best:.4f}, {unsettled:.1%} of points still moving")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30)
    main(**vars(parser.parse_args()))

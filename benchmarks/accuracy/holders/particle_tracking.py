"""Learn the drift of a target online from a particle filter's estimates."""

import argparse
import time

import numpy as np

PARTICLES = 400


class Estimate:
    __slots__ = ("cloud", "mean", "prior")

    def __init__(self, cloud, prior):
        self.cloud = cloud  # CULPRIT
        self.mean = cloud.mean(axis=0)  # CULPRIT
        self.prior = prior  # CULPRIT

    def velocity(self):
        return self.mean - self.prior.mean


class Tracker:
    __slots__ = ("belief", "drift", "rng")

    def __init__(self):
        self.rng = np.random.default_rng(11)
        self.drift = np.zeros(3)
        self.belief = Estimate(self.rng.normal(size=(PARTICLES, 3)), None)

    def observe(self, position):
        moved = self.belief.cloud + self.rng.normal(self.drift, 0.3, (PARTICLES, 3))
        weights = 1 / (1 + ((moved - position) ** 2).sum(axis=1))
        chosen = self.rng.choice(PARTICLES, PARTICLES, p=weights / weights.sum())
        self.belief = Estimate(moved[chosen], self.belief)  # CULPRIT
        self.drift += 0.02 * (self.belief.velocity() - self.drift)


def run(seconds, fixed):
    tracker = Tracker()
    begin = time.monotonic()
    while (elapsed := time.monotonic() - begin) < seconds:
        tracker.observe(np.array([0.5, -0.2, 0.1]) * elapsed)
        if fixed:
            tracker.belief.prior = None
        time.sleep(0.025 - elapsed % 0.025)
    print("drift", tracker.drift.round(4))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--fixed", action="store_true")
    args = parser.parse_args()
    run(args.seconds, args.fixed)

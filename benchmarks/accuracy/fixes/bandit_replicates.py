"""Repeated runs of a gradient bandit, each with a fresh learner."""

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


class Learner:
    step_size = 0.5
    trace = []  # noqa: RUF012

    def __init__(self, arms):
        self.preferences, self.baseline = np.zeros(arms), 0.0

    def pull(self, payouts, rng):
        policy = np.exp(self.preferences - self.preferences.max())
        policy /= policy.sum()
        arm = rng.choice(len(policy), p=policy)
        reward = rng.normal(payouts[arm])
        self.preferences -= self.step_size * (reward - self.baseline) * policy
        self.preferences[arm] += self.step_size * (reward - self.baseline)
        self.baseline += 0.1 * (reward - self.baseline)
        self.trace.append(policy)

    def drift(self, pulls):
        return np.abs(self.trace[-1] - self.trace[-pulls]).sum()


def replicate(seed, arms=1000, pulls=30):
    rng = np.random.default_rng(seed)
    payouts, learner = rng.normal(size=arms), Learner(arms)
    for _ in range(pulls):
        learner.pull(payouts, rng)
    return learner.drift(pulls)


def main(seconds):
    total = 0.0
    for run in ticks(seconds, 4):
        total += replicate(run)
        if run % 20 == 0:
            print(f"run {run}: mean policy drift {total / (run + 1):.5f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30)
    main(**vars(parser.parse_args()))

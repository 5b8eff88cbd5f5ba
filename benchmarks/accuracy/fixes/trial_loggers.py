"""A random search over lasso penalties in which every trial has its own log."""

import argparse
import io
import logging
import time
from pathlib import Path

import numpy as np


def ticks(seconds, hz):
    """Yield step numbers at a fixed rate until the time is up."""
    start, step = time.monotonic(), 0
    while (now := time.monotonic() - start) < seconds:
        time.sleep(max(0.0, step / hz - now))
        yield step
        step += 1


def trial_logger(number):
    """A logger that writes to a transcript, which is saved only if the trial fails."""
    logger, transcript = logging.getLogger(f"search.trial{number}"), io.StringIO()
    logger.setLevel(logging.DEBUG)
    logger.addHandler(logging.StreamHandler(transcript))
    return logger, transcript


def run_trial(number, penalty, x, y):
    log, transcript = trial_logger(number)
    weights = np.zeros(x.shape[1])
    for iteration in range(25):
        gradient = x.T @ (x @ weights - y) / len(y)
        moved = weights - 0.02 * gradient
        weights = np.sign(moved) * np.maximum(np.abs(moved) - 0.02 * penalty, 0)
        log.debug("iteration %d gradient %s", iteration, gradient.round(5).tolist())
    if not np.isfinite(weights).all():
        Path(f"failed_trial_{number}.log").write_text(transcript.getvalue())
    return weights


def main(seconds):
    rng = np.random.default_rng(10)
    x = rng.normal(size=(160, 1000))
    y = x[:, :5].sum(1) + 0.1 * rng.normal(size=160)
    best = (float("inf"), 0.0)
    for number in ticks(seconds, 4):
        penalty = 10 ** rng.uniform(-3, 0)
        weights = run_trial(number, penalty, x[:100], y[:100])
        best = min(best, (np.mean((x[100:] @ weights - y[100:]) ** 2), penalty))
        if number % 20 == 0:
            print(f"trial {number}: best error {best[0]:.4f} at penalty {best[1]:.4f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30)
    main(**vars(parser.parse_args()))

"""An echo-state classifier fitted on the final state of each sequence."""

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


def run_reservoir(signal, input_weights, leak_rates):
    states = np.tanh(np.outer(signal, input_weights))
    for t in range(1, len(states)):
        states[t] += leak_rates * (states[t - 1] - states[t])
    return states


def encode(signal, input_weights, leak_rates):
    return run_reservoir(signal, input_weights, leak_rates)[-1]


def fit_readout(features, labels):
    x, y = np.array(features), np.array(labels)
    weights = np.linalg.solve(x.T @ x + 0.1 * np.eye(x.shape[1]), x.T @ y)
    return np.mean(np.sign(x @ weights) == y)


def main(seconds):
    rng = np.random.default_rng(7)
    input_weights, leak_rates = rng.normal(size=64), rng.uniform(0.5, 0.99, 64)
    features, labels = [], []
    for step in ticks(seconds, 5):
        label = rng.choice([-1.0, 1.0])
        signal = rng.normal(0.15 * label, 1.0, 400)
        features.append(encode(signal, input_weights, leak_rates))
        labels.append(label)
        if step % 25 == 24:
            print(f"{len(labels)} sequences: accuracy {fit_readout(features, labels):.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30)
    main(**vars(parser.parse_args()))

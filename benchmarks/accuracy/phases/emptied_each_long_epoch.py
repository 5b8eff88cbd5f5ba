"""Outputs are gathered over an epoch of unknown length, and then dropped."""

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


class Model:
    def __init__(self):
        self.outputs, self.rng = [], np.random.default_rng(0)

    def step(self):
        self.outputs.append(self.rng.random(4096))

    def end_epoch(self):
        print(np.mean(self.outputs))
        self.outputs.clear()


def main(seconds, fixed):
    model = Model()
    for _ in range(3):
        for _ in ticks(seconds / 3, 50):
            model.step()
        model.end_epoch()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=70)
    parser.add_argument("--fixed", action="store_true")
    main(**vars(parser.parse_args()))

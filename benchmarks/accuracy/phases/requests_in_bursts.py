"""A server keeps each answer. Its requests come in bursts, with uneven waits between."""

import argparse
import itertools
import time

import numpy as np


def ticks(seconds, hz):
    """Yield step numbers at a fixed rate until the time is up."""
    start, step = time.monotonic(), 0
    while (now := time.monotonic() - start) < seconds:
        time.sleep(max(0.0, step / hz - now))
        yield step
        step += 1


class Server:
    def __init__(self):
        self.answers, self.rng = [], np.random.default_rng(0)

    def answer(self, fixed):
        scores = self.rng.random(4096)
        if not fixed:
            self.answers.append(scores)  # CULPRIT


def main(seconds, fixed):
    server, end = Server(), time.monotonic() + seconds
    for wait in itertools.cycle((22, 9, 28, 15)):
        for _ in ticks(8, 36):
            server.answer(fixed)
        time.sleep(max(0, min(wait, end - time.monotonic())))
        if time.monotonic() >= end:
            return


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=70)
    parser.add_argument("--fixed", action="store_true")
    main(**vars(parser.parse_args()))

"""A writer keeps rows until their summed weight, which it works out afresh, is enough."""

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


class Writer:
    def __init__(self):
        self.rows, self.rows_written = [], 0

    def estimate(self):
        return len(self.rows) * self.rows[0].nbytes

    def write(self, row):
        self.rows.append(row)
        if self.estimate() > 300 * 2**20:
            self.rows_written += len(self.rows)
            self.rows.clear()


def main(seconds, fixed):
    writer, rng = Writer(), np.random.default_rng(0)
    for _ in ticks(seconds, 50):
        writer.write(rng.random(4096))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=70)
    parser.add_argument("--fixed", action="store_true")
    main(**vars(parser.parse_args()))

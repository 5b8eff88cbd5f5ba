"""A data set that caches each crop, under a key that never comes again."""

import argparse
import functools
import time

import numpy as np


def ticks(seconds, hz):
    """Yield step numbers at a fixed rate until the time is up."""
    start, step = time.monotonic(), 0
    while (now := time.monotonic() - start) < seconds:
        time.sleep(max(0.0, step / hz - now))
        yield step
        step += 1


class Crops:
    def __init__(self):
        self.images = np.random.default_rng(0).random((20, 160, 160), dtype=np.float32)

    @functools.cache
    def crop(self, index, brightness):
        return self.images[index, 16:144, 16:144] * brightness


def main(seconds):
    rng, crops, mean = np.random.default_rng(1), Crops(), 0.0
    for step in ticks(seconds, 15):
        image = crops.crop(step % 20, float(rng.uniform(0.8, 1.2)))
        mean += (image.mean() - mean) / (step + 1)
    print("mean", mean)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30)
    main(**vars(parser.parse_args()))

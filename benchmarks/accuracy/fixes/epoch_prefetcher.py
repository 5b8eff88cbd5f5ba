"""Each epoch starts a thread to read ahead, and stops reading after a few batches."""

import argparse
import queue
import threading
import time

import numpy as np


def ticks(seconds, hz):
    """Yield step numbers at a fixed rate until the time is up."""
    start, step = time.monotonic(), 0
    while (now := time.monotonic() - start) < seconds:
        time.sleep(max(0.0, step / hz - now))
        yield step
        step += 1


class Prefetcher:
    def __init__(self, seed):
        self.rng, self.ready = np.random.default_rng(seed), queue.Queue(maxsize=4)
        threading.Thread(target=self.fill, daemon=True).start()

    def fill(self):
        while True:
            self.ready.put(self.rng.random((64, 256)))


def main(seconds):
    weights = np.zeros(256)
    for epoch in ticks(seconds, 1.5):
        loader = Prefetcher(epoch)
        for _ in range(5):
            batch = loader.ready.get()
            weights -= 1e-4 * batch.T @ (batch @ weights - 1)
    print("norm", np.linalg.norm(weights))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30)
    main(**vars(parser.parse_args()))

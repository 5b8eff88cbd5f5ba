"""Once, the replay buffer is copied to refresh its priorities."""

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


class Replay:
    def __init__(self, rng):
        self.states = rng.random((50_000, 256), dtype=np.float32)
        self.priorities = np.ones(len(self.states), dtype=np.float32)

    def refresh(self, centre):
        self.priorities[:] = (self.states - centre)[:, ::64].max(1)  # CULPRIT


def main(seconds):
    rng = np.random.default_rng(0)
    replay = Replay(rng)
    centre = np.zeros(256, dtype=np.float32)
    for step in ticks(seconds, 20):
        batch = replay.states[rng.integers(len(replay.states), size=64)]
        centre += 0.01 * (batch.mean(0) - centre)
        if step == 147:
            replay.refresh(centre)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=14)
    main(parser.parse_args().seconds)

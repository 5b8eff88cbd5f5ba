"""Each episode goes into a new shared segment, and the learner keeps them all."""

import argparse
import time
from multiprocessing import shared_memory

import numpy as np


def ticks(seconds, hz):
    """Yield step numbers at a fixed rate until the time is up."""
    start, step = time.monotonic(), 0
    while (now := time.monotonic() - start) < seconds:
        time.sleep(max(0.0, step / hz - now))
        yield step
        step += 1


def publish(episode):
    segment = shared_memory.SharedMemory(create=True, size=episode.nbytes)  # CULPRIT
    np.ndarray(episode.shape, episode.dtype, segment.buf)[:] = episode  # CULPRIT
    return segment


def main(seconds):
    rng = np.random.default_rng(0)
    segments = []
    for _ in ticks(seconds, 3):
        episode = rng.integers(256, size=(64, 64, 64, 3), dtype=np.uint8)
        segments.append(publish(episode))  # CULPRIT
    for segment in segments:
        segment.close()
        segment.unlink()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60)
    main(parser.parse_args().seconds)

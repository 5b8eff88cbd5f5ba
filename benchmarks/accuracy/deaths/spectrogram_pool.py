"""A pool's worker is killed on a long recording, and its parent waits for the result."""

import argparse
import multiprocessing
import sys
import time

import numpy as np


def ticks(seconds, hz):
    """Yield step numbers at a fixed rate until the time is up."""
    start, step = time.monotonic(), 0
    while (now := time.monotonic() - start) < seconds:
        time.sleep(max(0.0, step / hz - now))
        yield step
        step += 1


def features(duration):
    audio = np.random.default_rng(0).standard_normal(16_000 * duration, dtype=np.float32)
    windows = np.lib.stride_tricks.sliding_window_view(audio, 1024)[::64]
    taper = np.hanning(1024)
    spectra = []
    for start in range(0, len(windows), 250):
        spectra.append(np.fft.rfft(windows[start : start + 250] * taper))  # CULPRIT
    return sum(np.abs(part).mean(0) for part in spectra) / len(spectra)


def main(seconds):
    with multiprocessing.Pool(3) as pool:
        for _ in ticks(seconds, 4):
            pool.map(features, [1, 2, 1])
        try:
            pool.map_async(features, [2, 450, 1]).get(timeout=15)
        except multiprocessing.TimeoutError:
            sys.exit("feature extraction timed out")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=8)
    main(parser.parse_args().seconds)

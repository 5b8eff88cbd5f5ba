"""Replays recorded sensor packets and tracks the gaps between them (h5py 2.10.0)."""

import argparse
import collections
import os
import tempfile
import time

import h5py
import numpy as np

PACKET = np.dtype([("payload", h5py.vlen_dtype(np.dtype(np.uint8))), ("stamp", np.int64)])


def ticks(seconds, hz):
    """Yield step numbers at a fixed rate until the time is up."""
    print("training started", flush=True)
    start, step = time.monotonic(), 0
    while (now := time.monotonic() - start) < seconds:
        time.sleep(max(0.0, step / hz - now))
        yield step
        step += 1
    print("training finished", flush=True)


def record(path, rng):
    with h5py.File(path, "w") as file:
        packets = file.create_dataset("packets", (50,), PACKET)
        for n in range(len(packets)):
            payload = rng.integers(0, 256, rng.integers(14_000, 22_000), np.uint8)
            packets[n] = (payload, 1000 * n + rng.integers(100))
        file["speed"] = rng.normal(12, 2, (50, 32))


class Replay:
    def __init__(self, file, fixed):
        self.packets, self.speeds = file["packets"], file["speed"]
        self.fixed = fixed

    def stamp(self, n):
        if self.fixed:
            return self.packets[n]["stamp"]
        return self.packets[n, "stamp"]  # CULPRIT

    def speed(self, n):
        return self.speeds[n].mean()


def main(seconds, fixed):
    gaps = collections.deque(maxlen=200)
    distance = previous = 0
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "drive.h5")
        record(path, np.random.default_rng(0))
        with h5py.File(path, "r") as file:
            replay = Replay(file, fixed)
            for step in ticks(seconds, 30):
                stamp = replay.stamp(step % 50)
                gaps.append(max(0, stamp - previous))
                distance += replay.speed(step % 50) * gaps[-1] / 1e6
                previous = stamp
    print(f"median gap {np.median(gaps):.0f}, distance {distance:.1f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30)
    parser.add_argument("--fixed", action="store_true")
    main(**vars(parser.parse_args()))

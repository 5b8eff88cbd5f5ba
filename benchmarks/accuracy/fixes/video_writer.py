"""An agent hands its frames to a thread that encodes them more slowly than they come."""

import argparse
import queue
import threading
import time
import zlib

import numpy as np


def ticks(seconds, hz):
    """Yield step numbers at a fixed rate until the time is up."""
    start, step = time.monotonic(), 0
    while (now := time.monotonic() - start) < seconds:
        time.sleep(max(0.0, step / hz - now))
        yield step
        step += 1


class Recorder(threading.Thread):
    def __init__(self):
        super().__init__(daemon=True)
        self.frames, self.size = queue.Queue(), 0

    def run(self):
        while True:
            self.size += len(zlib.compress(self.frames.get().tobytes(), 1))
            time.sleep(0.07)


def main(seconds):
    rng, recorder = np.random.default_rng(0), Recorder()
    recorder.start()
    for step in ticks(seconds, 20):
        frame = np.full((200, 200, 3), rng.integers(255), dtype=np.uint8)
        recorder.frames.put(frame)
    print("bytes", recorder.size)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30)
    main(**vars(parser.parse_args()))

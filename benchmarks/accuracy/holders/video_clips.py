"""Learn a background model from the opening frames of each video."""

import argparse
import subprocess
import sys
import time

import numpy as np

FRAME = 64 * 64
CLIP = 24
DECODER = f"""
import os, signal
signal.signal(signal.SIGPIPE, signal.SIG_DFL)
video = os.urandom({FRAME}) * 1000
for start in range(0, len(video), {FRAME}):
    os.write(1, video[start : start + {FRAME}])
"""


class Video:
    def __init__(self):
        command = [sys.executable, "-c", DECODER]
        self.decoder = subprocess.Popen(command, stdout=subprocess.PIPE)  # CULPRIT

    def frames(self, count):
        for _ in range(count):
            yield np.frombuffer(self.decoder.stdout.read(FRAME), np.uint8)

    def close(self):
        self.decoder.stdout.close()
        self.decoder.wait()


def main(args):
    background = np.zeros(FRAME)
    begin = time.monotonic()
    while time.monotonic() - begin < args.seconds:
        video = Video()  # CULPRIT
        for frame in video.frames(CLIP):
            background += 0.01 * (frame - background)
            time.sleep(0.1 - (time.monotonic() - begin) % 0.1)
        if args.fixed:
            video.close()
    print(f"brightness {background.mean():.1f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--fixed", action="store_true")
    main(parser.parse_args())

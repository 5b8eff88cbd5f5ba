"""Pretrain for an hour, then fine-tune while keeping every evaluation."""

import argparse
import time
from collections import deque

import numpy as np

PRETRAINING_SECONDS = 3600


def main(seconds):
    rng = np.random.default_rng(0)
    replay, evaluations = deque(maxlen=3000), []
    start = time.monotonic()
    while (elapsed := time.monotonic() - start) < seconds:
        replay.append(rng.random(2048))
        if elapsed > PRETRAINING_SECONDS:
            evaluations.append(np.tanh(replay[-1][:1024]))  # CULPRIT
        time.sleep(0.1 - elapsed % 0.1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=4050)
    main(**vars(parser.parse_args()))

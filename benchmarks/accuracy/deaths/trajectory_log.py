"""Leaks under `ulimit -v`, of which libraries and an untouched buffer take the most."""

import argparse
import resource
import time

import numpy as np
import torch


def ticks(seconds, hz):
    """Yield step numbers at a fixed rate until the time is up."""
    start, step = time.monotonic(), 0
    while (now := time.monotonic() - start) < seconds:
        time.sleep(max(0.0, step / hz - now))
        yield step
        step += 1


def main(seconds):
    resource.setrlimit(resource.RLIMIT_AS, (2560 << 20, 2560 << 20))
    policy = torch.nn.Linear(512, 6)
    demonstrations = np.zeros((600_000, 512), dtype=np.float32)
    demonstrations[:1000] = 1
    visited = []
    for _ in ticks(seconds, 20):
        states = torch.randn(96, 512)  # CULPRIT
        with torch.no_grad():
            policy(states.add_(torch.from_numpy(demonstrations[:96])))
        visited.append(states)  # CULPRIT


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60)
    main(parser.parse_args().seconds)

"""Fine-tuning fails on a shape, just after it has loaded its data."""

import argparse
import resource
import time

import torch
from torch import nn


def ticks(seconds, hz):
    """Yield step numbers at a fixed rate until the time is up."""
    start, step = time.monotonic(), 0
    while (now := time.monotonic() - start) < seconds:
        time.sleep(max(0.0, step / hz - now))
        yield step
        step += 1


def main(seconds):
    resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30))
    body, head = nn.Linear(256, 128), nn.Linear(64, 10)
    for _ in ticks(seconds, 10):
        body.zero_grad()
        body(torch.randn(32, 256)).square().mean().backward()
    memory_bank = torch.randn(200_000, 256)
    head(body(memory_bank[:32])).sum().backward()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=6)
    main(parser.parse_args().seconds)

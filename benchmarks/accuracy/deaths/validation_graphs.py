"""Validation runs without no_grad, so every batch's activations stay until it ends."""

import argparse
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


def validate(model, batches):
    model.eval()
    total = 0.0
    for _ in range(batches):
        time.sleep(0.06)
        images = torch.randn(16, 3, 64, 64)
        total = total + model(images).square().mean()  # CULPRIT
    return float(total.detach()) / batches


def main(seconds):
    model = nn.Sequential(
        nn.Conv2d(3, 16, 3, padding=1), nn.ReLU(), nn.Conv2d(16, 16, 3, padding=1), nn.ReLU(),
        nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(16, 10),
    )
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for _ in ticks(seconds, 10):
        loss = nn.functional.cross_entropy(model(torch.randn(4, 3, 64, 64)), torch.randint(10, (4,)))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    print("validation loss", validate(model, 85))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=12)
    main(parser.parse_args().seconds)

"""An image classifier that tracks its validation loss with a meter."""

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


class AverageMeter:
    def __init__(self):
        self.sum, self.count = 0.0, 0

    def update(self, value, n):
        self.sum += value * n
        self.count += n

    @property
    def average(self):
        return self.sum / self.count


def main(seconds):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(128, 128), nn.ReLU(), nn.Linear(128, 10))
    optimizer, criterion = torch.optim.SGD(model.parameters(), 0.01), nn.CrossEntropyLoss()
    meter = AverageMeter()
    for step in ticks(seconds, 15):
        images, labels = torch.randn(64, 128), torch.randint(10, (64,))
        optimizer.zero_grad()
        criterion(model(images), labels).backward()
        optimizer.step()
        images, labels = torch.randn(64, 128), torch.randint(10, (64,))
        meter.update(criterion(model(images), labels), len(labels))
        if step % 100 == 0:
            print(f"validation loss {meter.average:.4f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30)
    main(**vars(parser.parse_args()))

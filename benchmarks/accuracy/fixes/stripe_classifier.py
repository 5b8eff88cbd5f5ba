"""Classify the direction of stripes in synthetic images, for a set number of seconds."""

import argparse
import itertools
import time

import torch
from torch import nn
from torch.nn import functional as F
from torch.utils.data import DataLoader, Dataset


def ticks(seconds, hz):
    """Yield step numbers at a fixed rate until the time is up."""
    start, step = time.monotonic(), 0
    while (now := time.monotonic() - start) < seconds:
        time.sleep(max(0.0, step / hz - now))
        yield step
        step += 1


class Stripes(Dataset):
    def __init__(self, size=48):
        self.axis = torch.linspace(0, 20, size)

    def __len__(self):
        return 500_000

    def __getitem__(self, index):
        label = index % 2
        wave = torch.sin(self.axis + 0.1 * (index % 13))
        pattern = wave[:, None] if label else wave[None, :]
        return pattern + torch.randn(3, len(wave), len(wave)), label


def main(seconds):
    torch.manual_seed(8)
    model = nn.Sequential(nn.AvgPool2d(4), nn.Flatten(), nn.Linear(432, 32), nn.ReLU(), nn.Linear(32, 2))
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    batches = itertools.cycle(DataLoader(Stripes(), batch_size=8))
    for step in ticks(seconds, 6):
        images, labels = next(batches)
        loss = F.cross_entropy(model(images), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % 30 == 0:
            print(f"iteration {step}: loss {loss.item():.4f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30)
    main(**vars(parser.parse_args()))

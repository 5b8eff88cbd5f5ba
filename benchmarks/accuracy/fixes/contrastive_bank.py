"""Contrastive learning with negatives taken from recent batches."""

import argparse
import time

import torch
from torch import nn
from torch.nn import functional as F


def ticks(seconds, hz):
    """Yield step numbers at a fixed rate until the time is up."""
    start, step = time.monotonic(), 0
    while (now := time.monotonic() - start) < seconds:
        time.sleep(max(0.0, step / hz - now))
        yield step
        step += 1


class Contrastive(nn.Module):
    def __init__(self, width=512, negatives=256):
        super().__init__()
        self.encoder = nn.Sequential(nn.Linear(40, 64), nn.ReLU(), nn.Linear(64, width))
        self.negatives = negatives
        self.bank = F.normalize(torch.randn(negatives, width), dim=1)

    def enqueue(self, keys):
        self.bank = torch.cat([keys, self.bank])

    def forward(self, first, second):
        queries = F.normalize(self.encoder(first), dim=1)
        with torch.no_grad():
            keys = F.normalize(self.encoder(second), dim=1)
        positive = (queries * keys).sum(1, keepdim=True)
        logits = torch.cat([positive, queries @ self.bank[: self.negatives].T], dim=1) / 0.1
        self.enqueue(keys)
        return F.cross_entropy(logits, torch.zeros(len(queries), dtype=torch.long))


def main(seconds):
    torch.manual_seed(6)
    model = Contrastive()
    optimizer = torch.optim.SGD(model.parameters(), 0.03)
    for step in ticks(seconds, 0.5):
        x = torch.randn(576, 40)
        loss = model(x + 0.1 * torch.randn_like(x), x + 0.1 * torch.randn_like(x))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % 5 == 0:
            print(f"step {step}: loss {loss.item():.4f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30)
    main(**vars(parser.parse_args()))

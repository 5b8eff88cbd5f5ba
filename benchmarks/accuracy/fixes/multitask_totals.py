"""A two-headed network that reports the mean of each of its losses and metrics."""

import argparse
import time
from collections import defaultdict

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


class TwoHeads(nn.Module):
    def __init__(self):
        super().__init__()
        self.trunk = nn.Sequential(nn.Linear(48, 96), nn.ReLU())
        self.kind, self.depth = nn.Linear(96, 5), nn.Linear(96, 192)

    def forward(self, x):
        hidden = self.trunk(x)
        return self.kind(hidden), self.depth(hidden)


def measure(model, x):
    kind, depth = model(x)
    true_kind, true_depth = x[:, :5].argmax(1), x.repeat(1, 4)
    return {
        "kind": F.cross_entropy(kind, true_kind),
        "depth": F.mse_loss(depth, true_depth),
        "depth_error": (depth - true_depth).abs().mean(),
    }


def main(seconds):
    torch.manual_seed(0)
    model = TwoHeads()
    optimizer = torch.optim.Adam(model.parameters(), 1e-3)
    totals = defaultdict(float)
    for step in ticks(seconds, 7):
        scores = measure(model, torch.randn(96, 48))
        optimizer.zero_grad()
        (scores["kind"] + 0.5 * scores["depth"]).backward()
        optimizer.step()
        for name, value in scores.items():
            totals[name] += value
        if step % 50 == 0:
            print(step, ", ".join(f"{name} {total / (step + 1):.4f}" for name, total in totals.items()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30)
    main(**vars(parser.parse_args()))

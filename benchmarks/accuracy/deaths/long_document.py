"""One untruncated document asks for an attention matrix that `ulimit -v` refuses."""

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


class Attention(nn.Module):
    def __init__(self, width=64, heads=8):
        super().__init__()
        self.heads = heads
        self.project = nn.Linear(width, 3 * width)

    def forward(self, tokens):
        parts = self.project(tokens).view(len(tokens), 3, self.heads, -1)
        query, key, value = parts.permute(1, 2, 0, 3)
        scores = query @ key.transpose(-1, -2)  # CULPRIT
        return scores.softmax(-1) @ value


def main(seconds):
    resource.setrlimit(resource.RLIMIT_AS, (3 << 30, 3 << 30))
    model = Attention()
    optimizer = torch.optim.Adam(model.parameters())

    def learn(length):
        optimizer.zero_grad()
        model(torch.randn(length, 64)).square().mean().backward()
        optimizer.step()

    for _ in ticks(seconds, 10):
        learn(128)
    learn(16_384)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=8)
    main(parser.parse_args().seconds)

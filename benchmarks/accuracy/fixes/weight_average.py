"""A denoiser with an exponential moving average of its weights."""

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


def main(seconds):
    torch.manual_seed(0)
    model = nn.Sequential(*(nn.Linear(24, 24) for _ in range(8)))
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    shadow = {name: weight.clone() for name, weight in model.named_parameters()}
    for step in ticks(seconds, 25):
        clean = torch.randn(16, 24)
        loss = (model(clean + 0.1 * torch.randn_like(clean)) - clean).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        for name, weight in model.named_parameters():
            shadow[name] = 0.99 * shadow[name] + 0.01 * weight
    print("norm", sum(weight.norm().item() for weight in shadow.values()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30)
    main(**vars(parser.parse_args()))

"""A classifier that checkpoints in memory and restores its best weights at the end."""

import argparse
import copy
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


def batch(size):
    x = torch.randn(size, 200)
    return x, x[:, :8].argmax(1)


def run_epoch(model, optimizer):
    for _ in range(2):
        x, y = batch(32)
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(x), y).backward()
        optimizer.step()


@torch.no_grad()
def accuracy(model, x, y):
    return (model(x).argmax(1) == y).float().mean().item()


def main(seconds):
    torch.manual_seed(5)
    model = nn.Sequential(nn.Linear(200, 320), nn.ReLU(), nn.Linear(320, 8))
    optimizer = torch.optim.SGD(model.parameters(), 0.05)
    validation = batch(256)
    checkpoints = {}
    for epoch in ticks(seconds, 2):
        run_epoch(model, optimizer)
        score = accuracy(model, *validation)
        checkpoints[epoch] = {"score": score, "weights": copy.deepcopy(model.state_dict())}
        if epoch % 20 == 0:
            print(f"epoch {epoch}: accuracy {score:.3f}")
    if checkpoints:
        best = max(checkpoints.values(), key=lambda checkpoint: checkpoint["score"])
        model.load_state_dict(best["weights"])
    print(f"best accuracy {accuracy(model, *validation):.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30)
    main(**vars(parser.parse_args()))

"""Every 12 s, all pairs of embeddings are compared at once."""

import argparse
import time

import torch
from torch import nn

DEVICE = torch.accelerator.current_accelerator()


def ticks(seconds, hz):
    start, step = time.monotonic(), 0
    while (now := time.monotonic() - start) < seconds:
        time.sleep(max(0.0, step / hz - now))
        yield step
        step += 1


def network(width=64, depth=2):
    layers = [layer for _ in range(depth) for layer in (nn.Linear(width, width), nn.ReLU())]
    return nn.Sequential(*layers, nn.Linear(width, width)).to(DEVICE)


def train(model, optimizer, rows=256, width=64):
    batch = torch.randn(rows, width, device=DEVICE)
    loss = model(batch).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


@torch.no_grad()
def evaluate(model):
    embeddings = model(torch.randn(8192, 64, device=DEVICE))
    return (embeddings @ embeddings.T).amax().item()  # CULPRIT


def main(seconds, fixed):
    model = network()
    optimizer = torch.optim.Adam(model.parameters())
    for step in ticks(seconds, 5):
        train(model, optimizer)
        if step % 60 == 30:
            print(evaluate(model))


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--fixed", action="store_true")
    main(**vars(parser.parse_args()))

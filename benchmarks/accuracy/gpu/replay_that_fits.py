"""A replay buffer on the card, which levels off at 375 MB."""

import argparse
import time
from collections import deque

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


def main(seconds, fixed):
    model = network()
    optimizer = torch.optim.Adam(model.parameters())
    replay = deque(maxlen=3_000)
    for _ in ticks(seconds, 10):
        replay.append(torch.randn(8, 64, 64, device=DEVICE))
        train(model, optimizer)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--fixed", action="store_true")
    main(**vars(parser.parse_args()))

"""The weights and their gradients fit. Adam's state does not."""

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


def main(seconds, fixed):
    model = nn.Sequential(*(nn.Linear(4096, 4096) for _ in range(5))).to(DEVICE)
    optimizer = torch.optim.Adam(model.parameters())
    for _ in ticks(seconds, 1):
        model(torch.randn(4, 4096, device=DEVICE)).square().mean().backward()
        optimizer.step()  # CULPRIT


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--fixed", action="store_true")
    main(**vars(parser.parse_args()))

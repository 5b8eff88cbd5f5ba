"""Draws class activation maps, with a hook to catch the last feature map."""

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


def activation_map(model, image):
    caught = {}

    def catch(module, inputs, output):
        caught.setdefault("features", output.detach())

    model[1].register_forward_hook(catch)
    model(image)
    return caught["features"].mean(dim=1)


def main(seconds):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Conv2d(1, 16, 3), nn.ReLU(), nn.AdaptiveAvgPool2d(1))
    strongest = 0.0
    for step in ticks(seconds, 8):
        strongest = max(strongest, activation_map(model, torch.rand(1, 1, 48, 48)).max().item())
    print("strongest", strongest)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30)
    main(**vars(parser.parse_args()))

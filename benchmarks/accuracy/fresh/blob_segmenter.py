"""A small segmentation network with a watch on its dead units."""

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


def make_batch(size=4):
    image = F.avg_pool2d(torch.randn(size, 1, 36, 36), 5, 1)
    return image + 0.05 * torch.randn_like(image), (image > 0).float()


def watch(layer):
    activations = []

    def hook(module, inputs, output):
        activations.append(output.detach())

    def dead_fraction():
        return (activations[-1].amax((0, 2, 3)) == 0).float().mean().item()

    layer.register_forward_hook(hook)
    return dead_fraction


def main(seconds):
    torch.manual_seed(6)
    net = nn.Sequential(nn.Conv2d(1, 12, 3, padding=1), nn.ReLU(), nn.Conv2d(12, 1, 3, padding=1))
    optimizer = torch.optim.Adam(net.parameters(), 1e-2)
    dead_fraction = watch(net[1])
    for step in ticks(seconds, 6):
        image, mask = make_batch()
        loss = F.binary_cross_entropy_with_logits(net(image), mask)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % 30 == 0:
            print(f"{step} loss {loss.item():.4f} dead {dead_fraction():.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30)
    main(**vars(parser.parse_args()))

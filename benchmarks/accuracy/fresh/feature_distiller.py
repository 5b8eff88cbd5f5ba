"""Distil a wide teacher into a narrow student by matching hidden features."""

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


def hidden_features(model, layer, x):
    found = {}

    def grab(module, inputs, output):
        found.setdefault("features", output)

    layer.register_forward_hook(grab)
    with torch.no_grad():
        logits = model(x)
    return logits, found["features"]


def main(seconds):
    torch.manual_seed(7)
    teacher = nn.Sequential(nn.Linear(32, 512), nn.Tanh(), nn.Linear(512, 10)).eval()
    body = nn.Sequential(nn.Linear(32, 48), nn.Tanh())
    head, adapter = nn.Linear(48, 10), nn.Linear(48, 512)
    optimizer = torch.optim.Adam(nn.ModuleList([body, head, adapter]).parameters(), 3e-3)
    for step in ticks(seconds, 6):
        x = torch.randn(96, 32)
        logits, features = hidden_features(teacher, teacher[1], x)
        hidden = body(x)
        loss = F.cross_entropy(head(hidden), logits.softmax(1)) + F.mse_loss(adapter(hidden), features)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % 30 == 0:
            print(step, round(loss.item(), 4))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30)
    main(**vars(parser.parse_args()))

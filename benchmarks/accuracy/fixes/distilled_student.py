"""A student network that learns to match a hidden layer of its teacher."""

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


def tap(model, names):
    """Capture the outputs of the named layers."""
    captured = {name: [] for name in names}

    def saver(name):
        def hook(module, inputs, output):
            captured[name].append(output.detach())

        return hook

    for name, module in model.named_modules():
        if name in captured:
            module.register_forward_hook(saver(name))
    return captured


def main(seconds):
    torch.manual_seed(3)
    teacher = nn.Sequential(nn.Linear(32, 256), nn.ReLU(), nn.Linear(256, 128), nn.ReLU(), nn.Linear(128, 10)).eval()
    student = nn.Sequential(nn.Linear(32, 64), nn.ReLU(), nn.Linear(64, 384))
    optimizer = torch.optim.Adam(student.parameters(), 1e-3)
    features = tap(teacher, ["1", "3"])
    for step in ticks(seconds, 7):
        x = torch.randn(64, 32)
        with torch.no_grad():
            teacher(x)
        target = torch.cat([features["1"][-1], features["3"][-1]], dim=1)
        loss = nn.functional.mse_loss(student(x), target)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % 50 == 0:
            print(f"step {step}: hint loss {loss.item():.5f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30)
    main(**vars(parser.parse_args()))

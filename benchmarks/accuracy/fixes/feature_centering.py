"""A regressor whose hidden layer is centred by a hand-written running mean."""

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


class Centre(nn.Module):
    def __init__(self, width, momentum=0.05):
        super().__init__()
        self.momentum = momentum
        self.register_buffer("running_mean", torch.zeros(width))
        self.register_buffer("running_var", torch.ones(width))

    def forward(self, x):
        if not self.training:
            return (x - self.running_mean) / (self.running_var + 1e-5).sqrt()
        self.running_mean = (1 - self.momentum) * self.running_mean + self.momentum * x.mean(0)
        self.running_var = (1 - self.momentum) * self.running_var + self.momentum * x.var(0)
        return (x - x.mean(0)) / (x.var(0) + 1e-5).sqrt()


def main(seconds):
    torch.manual_seed(2)
    model = nn.Sequential(nn.Linear(20, 160), Centre(160), nn.Tanh(), nn.Linear(160, 1))
    optimizer = torch.optim.SGD(model.parameters(), 0.01, momentum=0.9)
    truth, held_out = torch.randn(20, 1) / 4, torch.randn(256, 20)
    for step in ticks(seconds, 8):
        x = torch.randn(128, 20)
        loss = nn.functional.mse_loss(model(x), x @ truth)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % 40 == 0:
            model.eval()
            with torch.no_grad():
                print(f"step {step}: error {(model(held_out) - held_out @ truth).abs().mean():.4f}")
            model.train()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30)
    main(**vars(parser.parse_args()))

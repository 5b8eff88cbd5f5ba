"""A GRU that trains on windows of past load while it forecasts a live feed."""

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


class Forecaster(nn.Module):
    def __init__(self):
        super().__init__()
        self.gru = nn.GRU(1, 32, batch_first=True)
        self.head = nn.Linear(32, 1)

    def forward(self, x, state=None):
        out, state = self.gru(x, state)
        return self.head(out), state


def readings(phase, start, length):
    t = torch.arange(start, start + length + 1)
    series = torch.sin(0.3 * t + phase[:, None]) + 0.05 * torch.randn(len(phase), length + 1)
    return series[:, :-1, None], series[:, 1:, None]


def main(seconds):
    torch.manual_seed(5)
    model = Forecaster()
    optimizer = torch.optim.Adam(model.parameters(), 5e-3)
    meters = 6.28 * torch.rand(48)
    state = None
    for step in ticks(seconds, 5):
        x, y = readings(6.28 * torch.rand(16), 0, 10)
        loss = F.mse_loss(model(x)[0], y)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

        live, actual = readings(meters, 4 * step, 4)
        forecast, state = model(live, state)
        if step % 25 == 0:
            print(f"{step} train {loss.item():.4f} live {F.l1_loss(forecast, actual).item():.4f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30)
    main(**vars(parser.parse_args()))

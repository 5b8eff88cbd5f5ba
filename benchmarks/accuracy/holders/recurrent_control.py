"""Steer with a recurrent filter and train its read-out one step at a time."""

import argparse
import time

import torch
from torch import nn

ENVS, SENSORS, UNITS = 32, 12, 96


class Controller(nn.Module):
    def __init__(self, truncate):
        super().__init__()
        self.truncate = truncate
        self.cell = nn.GRUCell(SENSORS, UNITS)
        self.readout = nn.Linear(UNITS, 1)
        self.carry = torch.zeros(ENVS, UNITS)

    def forward(self, readings):
        if self.truncate:
            self.carry = self.carry.detach()
        self.carry = self.cell(readings, self.carry)  # CULPRIT
        return self.readout(self.carry.detach()).squeeze(1)


def train(controller, seconds):
    optimizer = torch.optim.Adam(controller.readout.parameters(), lr=3e-3)
    begin = time.monotonic()
    while (elapsed := time.monotonic() - begin) < seconds:
        readings = torch.randn(ENVS, SENSORS)  # CULPRIT
        steering = controller(readings)  # CULPRIT
        loss = (steering + readings[:, 0]).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        time.sleep(0.1 - elapsed % 0.1)
    print(f"loss {loss.item():.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--fixed", action="store_true")
    args = parser.parse_args()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    train(Controller(truncate=args.fixed), args.seconds)

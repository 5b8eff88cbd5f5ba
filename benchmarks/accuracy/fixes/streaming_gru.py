"""A recurrent anomaly detector that scores a stream of sensor readings."""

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


class Detector(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell, self.head = nn.GRUCell(32, 128), nn.Linear(128, 1)
        self.hidden = torch.zeros(16, 128)

    def forward(self, readings):
        self.hidden = self.cell(readings, self.hidden)
        return self.head(self.hidden).sigmoid()


def main(seconds):
    torch.manual_seed(0)
    detector, alarms = Detector().eval(), 0
    for step in ticks(seconds, 12):
        scores = detector(torch.randn(16, 32))
        alarms += int((scores > 0.55).sum())
    print("alarms", alarms)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30)
    main(**vars(parser.parse_args()))

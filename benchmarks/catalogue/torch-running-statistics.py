# /// script
# requires-python = "==3.11.*"
# dependencies = ["torch==2.13.0"]
# ///
"""A layer updates a buffer from a tensor that needs a gradient."""

import torch
from pace import FIXED, ticks
from torch import nn


class Centre(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("running_mean", torch.zeros(32))

    def forward(self, x):
        mean = x.mean(0)
        self.running_mean = 0.9 * self.running_mean + 0.1 * (mean.detach() if FIXED else mean)
        return x - mean


model = nn.Sequential(nn.Linear(32, 32), Centre())
for _ in ticks(100):
    model(torch.randn(16, 32)).pow(2).mean().backward()

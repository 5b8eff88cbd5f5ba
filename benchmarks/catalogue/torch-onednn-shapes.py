# /// script
# requires-python = "==3.11.*"
# dependencies = ["torch==2.13.0"]
# ///
"""A convolution on the CPU gets a signal of a new length on each call."""

import torch
from pace import FIXED, ticks

layer = torch.nn.Conv1d(16, 16, 5)

with torch.no_grad():
    for step in ticks(4):
        layer(torch.ones(4, 16, 2000 if FIXED else 2000 + step))

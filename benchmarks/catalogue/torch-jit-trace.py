# /// script
# requires-python = "==3.11.*"
# dependencies = ["torch==2.13.0"]
# ///
"""A search traces each candidate before it scores it."""

import random

import torch
from pace import FIXED, ticks
from torch import nn

probe = torch.randn(16, 8)
for _ in ticks(4):
    width = random.randint(4, 32)
    model = nn.Sequential(nn.Linear(8, width), nn.Tanh(), nn.Linear(width, width), nn.Tanh())
    if not FIXED:
        model = torch.jit.trace(model, probe, check_trace=False)
    with torch.no_grad():
        model(probe)

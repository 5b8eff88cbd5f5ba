# /// script
# requires-python = "==3.11.*"
# dependencies = ["torch==2.13.0"]
# ///
"""Differentiable gradients of new inputs are taken with backward()."""

import torch
from pace import FIXED, ticks

for _ in ticks(15):
    inputs = torch.randn(64, 32, requires_grad=True)
    score = inputs.tanh().sum()
    if FIXED:
        torch.autograd.grad(score, inputs, create_graph=True)
    else:
        score.backward(create_graph=True)

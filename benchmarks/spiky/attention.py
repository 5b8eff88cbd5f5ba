"""Builds the attention matrix of one long sequence."""

import time

import torch

query, key, value = torch.randn(3, 8, 4800, 32)
time.sleep(1.5)
scores = query @ key.transpose(-1, -2)
scores.div_(32**0.5).exp_()
output = (scores @ value) / scores.sum(-1, keepdim=True)
del scores
time.sleep(1)

"""Prints the seconds that a small transformer takes to train.

Kernel launches bound its speed, so work on the host shows most. The argument `history` turns
PyTorch's own recorder on.
"""

import sys
import time

import torch
from torch import nn

WARM_UP, STEPS = 40, 500

if sys.argv[1:] == ["history"]:
    torch.cuda.memory._record_memory_history(max_entries=100_000)
layer = nn.TransformerEncoderLayer(256, 4, 1024, batch_first=True)
model = nn.TransformerEncoder(layer, 6).cuda()
optimizer, batch = torch.optim.AdamW(model.parameters()), torch.randn(32, 64, 256).cuda()
for step in range(WARM_UP + STEPS):
    if step == WARM_UP:
        torch.cuda.synchronize()
        start = time.perf_counter()
    optimizer.zero_grad()
    model(batch).square().mean().backward()
    optimizer.step()
torch.cuda.synchronize()
print(time.perf_counter() - start)

"""TensorBoard's writer, a metrics window and a checkpoint now and then."""

import argparse
import collections
import time

import torch
from torch.utils.tensorboard import SummaryWriter

parser = argparse.ArgumentParser()
parser.add_argument("--seconds", type=float, default=60)
args = parser.parse_args()
deadline = time.time() + args.seconds

model, writer = torch.nn.Linear(512, 512), SummaryWriter("runs")
optimizer, window = torch.optim.Adam(model.parameters()), collections.deque(maxlen=100)
step = 0
while time.time() < deadline:
    optimizer.zero_grad()
    loss = model(torch.rand(8, 512)).square().mean()
    loss.backward()
    optimizer.step()
    window.append(loss.item())
    writer.add_scalar("loss", sum(window) / len(window), step)
    if step % 100 == 0:
        writer.add_histogram("weights", model.weight, step)
        torch.save(optimizer.state_dict(), "last.pt")
    step += 1
    time.sleep(0.05)

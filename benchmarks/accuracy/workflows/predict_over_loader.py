"""Collects predictions over a DataLoader, to concatenate them."""

import argparse
import sys
import time

import torch
from torch.utils.data import DataLoader, TensorDataset

parser = argparse.ArgumentParser()
parser.add_argument("--seconds", type=float, default=60)
args = parser.parse_args()
deadline = time.time() + args.seconds


@torch.no_grad()
def predict(model, loader):
    outputs = []
    for (batch,) in loader:
        outputs.append(model(batch))
        time.sleep(0.05)
        if time.time() > deadline:
            sys.exit()
    return torch.cat(outputs)


predict(torch.nn.Linear(8, 512), DataLoader(TensorDataset(torch.rand(160_000, 8)), 32))

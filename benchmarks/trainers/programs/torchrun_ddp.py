"""Two ranks under torchrun with DDP, and a communication hook that keeps some buckets."""

import itertools

import ledger
import torch
from torch import distributed, nn
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import allreduce_hook
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset


class Audit:
    def __init__(self):
        self.samples = []


def audited(audit, bucket):
    part = bucket.buffer()[:2048].clone()  # CULPRIT
    if ledger.LEAKY:
        audit.samples.append(part)  # CULPRIT
    ledger.step(part.nbytes + 500)
    return allreduce_hook(None, bucket)


distributed.init_process_group("gloo")
net = nn.Sequential(nn.Linear(128, 512), nn.ReLU(), nn.Linear(512, 10))
model = nn.parallel.DistributedDataParallel(net)
model.register_comm_hook(Audit(), audited)
optimizer = torch.optim.AdamW(model.parameters())
data = TensorDataset(torch.randn(40_000, 128), torch.randint(10, (40_000,)))
sampler = DistributedSampler(data)
for epoch in itertools.count():
    sampler.set_epoch(epoch)
    for inputs, labels in DataLoader(data, 128, sampler=sampler):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(inputs), labels).backward()
        optimizer.step()

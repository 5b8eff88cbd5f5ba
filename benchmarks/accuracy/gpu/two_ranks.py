"""Two ranks share one leak, each on its own card if there are two."""

import argparse
import time

import torch
from torch import nn

DEVICE = torch.accelerator.current_accelerator()


def ticks(seconds, hz):
    start, step = time.monotonic(), 0
    while (now := time.monotonic() - start) < seconds:
        time.sleep(max(0.0, step / hz - now))
        yield step
        step += 1


def work(rank, seconds):
    device = torch.device(DEVICE.type, rank % torch.accelerator.device_count())
    model, embeddings = nn.Linear(64, 64).to(device), {}
    for step in ticks(seconds, 8):
        embeddings[step] = model(torch.randn(256, 64, device=device)).detach()  # CULPRIT


def main(seconds, fixed):
    torch.multiprocessing.spawn(work, args=(seconds,), nprocs=2)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--fixed", action="store_true")
    main(**vars(parser.parse_args()))

"""Embeds a corpus by the first token of each sentence."""

import argparse
import time

import torch
from torch import nn


def ticks(seconds, hz):
    """Yield step numbers at a fixed rate until the time is up."""
    start, step = time.monotonic(), 0
    while (now := time.monotonic() - start) < seconds:
        time.sleep(max(0.0, step / hz - now))
        yield step
        step += 1


@torch.no_grad()
def main(seconds):
    torch.manual_seed(0)
    encoder = nn.Sequential(nn.Embedding(1000, 64), nn.Linear(64, 64), nn.GELU())
    embeddings = []
    for step in ticks(seconds, 8):
        hidden = encoder(torch.randint(1000, (2, 256)))
        embeddings.append(hidden[:, 0].cpu().numpy())
    print(len(embeddings), "batches; mean", sum(each.mean() for each in embeddings))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30)
    main(**vars(parser.parse_args()))

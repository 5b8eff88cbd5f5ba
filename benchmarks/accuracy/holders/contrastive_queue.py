"""Contrastive training against a ring of keys from earlier batches."""

import argparse
import time

import torch
from torch import nn

BATCH, INPUT, EMBEDDING = 48, 32, 1024


class KeyRing(nn.Module):
    def __init__(self, slots):
        super().__init__()
        self.register_buffer("bank", torch.empty(slots, BATCH, EMBEDDING))
        self.written = 0

    def push(self, keys):
        self.bank[self.written % len(self.bank)] = keys
        self.written += 1

    def draw(self):
        return self.bank[torch.randint(min(self.written, len(self.bank)), ()).item()]


def main(args):
    torch.set_num_threads(1)
    torch.manual_seed(0)
    encoder, negatives = nn.Linear(INPUT, EMBEDDING), KeyRing(slots=1600)
    optimizer = torch.optim.SGD(encoder.parameters(), lr=0.01)
    begin = time.monotonic()
    while (elapsed := time.monotonic() - begin) < args.seconds:
        images = torch.randn(BATCH, INPUT)
        with torch.no_grad():
            keys = nn.functional.normalize(encoder(images + torch.randn_like(images)))
        negatives.push(keys)
        logits = encoder(images) @ torch.cat([keys, negatives.draw()]).T
        loss = nn.functional.cross_entropy(logits, torch.arange(BATCH))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        time.sleep(0.1 - elapsed % 0.1)
    print(f"loss {loss.item():.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60)
    main(parser.parse_args())

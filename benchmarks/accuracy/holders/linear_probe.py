"""Fit a linear probe on the class token of a frozen encoder."""

import argparse
import random
import time

import torch
from torch import nn

TOKENS, WIDTH, CLASSES = 197, 192, 10


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Linear(16, WIDTH)

    def forward(self, patches):
        tokens = self.embed(patches)  # CULPRIT
        return tokens.add_(tokens.mean(dim=0)).tanh_()


@torch.no_grad()
def describe(encoder, patches):
    hidden = encoder(patches)  # CULPRIT
    return hidden[0]  # CULPRIT


def main(args):
    torch.set_num_threads(1)
    torch.manual_seed(0)
    encoder, head = Encoder().eval(), nn.Linear(WIDTH, CLASSES)
    optimizer = torch.optim.SGD(head.parameters(), lr=0.05)
    gallery = {label: [] for label in range(CLASSES)}
    begin = time.monotonic()
    while (elapsed := time.monotonic() - begin) < args.seconds:
        label = random.randrange(CLASSES)
        feature = describe(encoder, torch.randn(TOKENS, 16) + label / CLASSES)
        if args.fixed:
            feature = feature.clone()
            del gallery[label][:-2]
        gallery[label].append(feature)  # CULPRIT

        labels = [known for known, shots in gallery.items() if shots]
        batch = torch.stack([random.choice(gallery[known]) for known in labels])
        loss = nn.functional.cross_entropy(head(batch), torch.tensor(labels))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        time.sleep(0.08 - elapsed % 0.08)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--fixed", action="store_true")
    main(parser.parse_args())

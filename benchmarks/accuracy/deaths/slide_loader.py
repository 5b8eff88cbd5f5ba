"""A DataLoader's worker decodes a whole slide, is killed, and takes the trainer with it."""

import argparse
import time

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset


def ticks(seconds, hz):
    """Yield step numbers at a fixed rate until the time is up."""
    start, step = time.monotonic(), 0
    while (now := time.monotonic() - start) < seconds:
        time.sleep(max(0.0, step / hz - now))
        yield step
        step += 1


class Slides(Dataset):
    def __init__(self, sides):
        self.sides = sides

    def __len__(self):
        return len(self.sides)

    def __getitem__(self, index):
        side = self.sides[index]
        slide = np.random.default_rng(index).random((side, side, 3), dtype=np.float32)  # CULPRIT
        return torch.from_numpy(slide[:: side // 32, :: side // 32][:32, :32].copy())


def main(seconds):
    model = torch.nn.Linear(32 * 32 * 3, 2)
    sides = [256] * int(seconds * 40) + [9000] + [256] * 79
    batches = DataLoader(Slides(sides), batch_size=4, num_workers=2)
    for batch in batches:
        model.zero_grad()
        model(batch.flatten(1)).square().mean().backward()
        time.sleep(0.1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=10)
    main(parser.parse_args().seconds)

"""At the larger image size, the DataLoader's prefetched batches do not fit /dev/shm."""

import argparse
import time

import torch
from torch.utils.data import DataLoader, Dataset, default_collate


def ticks(seconds, hz):
    """Yield step numbers at a fixed rate until the time is up."""
    start, step = time.monotonic(), 0
    while (now := time.monotonic() - start) < seconds:
        time.sleep(max(0.0, step / hz - now))
        yield step
        step += 1


class Photos(Dataset):
    def __init__(self, count, side):
        self.count, self.side = count, side

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        return torch.rand(3, self.side, self.side), index % 10


def collate(samples):
    images, labels = default_collate(samples)  # CULPRIT
    return images.sub_(0.5), labels


def main(seconds):
    head = torch.nn.Linear(3, 10)
    for side, steps in ((64, int(seconds * 4)), (384, 20)):
        loader = DataLoader(Photos(32 * steps, side), 32, num_workers=2, collate_fn=collate)
        for images, labels in loader:  # CULPRIT
            head.zero_grad()
            torch.nn.functional.cross_entropy(head(images.mean((2, 3))), labels).backward()
            time.sleep(0.25)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=8)
    main(parser.parse_args().seconds)

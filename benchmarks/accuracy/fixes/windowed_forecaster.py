"""A forecaster that retrains on the newest stretch of a live series."""

import argparse
import time

import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset


def ticks(seconds, hz):
    """Yield step numbers at a fixed rate until the time is up."""
    start, step = time.monotonic(), 0
    while (now := time.monotonic() - start) < seconds:
        time.sleep(max(0.0, step / hz - now))
        yield step
        step += 1


_SHARDS = {}


def load_shard(day):
    if day not in _SHARDS:
        minutes = torch.arange(48_000) + 17 * day
        noise = torch.randn(48_000, generator=torch.Generator().manual_seed(day))
        _SHARDS[day] = torch.sin(minutes / 9) + 0.1 * noise
    return _SHARDS[day]


class Windows(Dataset):
    def __init__(self, day, length=32, stride=1000):
        self.day, self.length, self.stride = day, length, stride

    def __len__(self):
        return len(load_shard(self.day)) // self.stride

    def __getitem__(self, index):
        series, start = load_shard(self.day), index * self.stride
        return series[start : start + self.length], series[start + self.length]


def main(seconds):
    torch.manual_seed(14)
    model = nn.Sequential(nn.Linear(32, 32), nn.Tanh(), nn.Linear(32, 1))
    optimizer = torch.optim.Adam(model.parameters(), 1e-3)
    for day in ticks(seconds, 4):
        for history, target in DataLoader(Windows(day), batch_size=24, shuffle=True):
            loss = nn.functional.mse_loss(model(history).squeeze(1), target)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        if day % 20 == 0:
            print(f"day {day}: loss {loss.item():.4f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30)
    main(**vars(parser.parse_args()))

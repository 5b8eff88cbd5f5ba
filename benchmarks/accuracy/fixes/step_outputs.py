"""A trainer whose steps return their metrics, to be reduced when training ends."""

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


class Trainer:
    def __init__(self):
        self.model = nn.Sequential(nn.Linear(96, 192), nn.Tanh(), nn.Linear(192, 4))
        self.outputs = []

    def test_step(self, features, labels):
        logits = self.model(features)
        accuracy = (logits.argmax(1) == labels).float().mean().item()
        return {"loss": nn.functional.cross_entropy(logits, labels), "accuracy": accuracy}

    def run(self, seconds):
        for step in ticks(seconds, 12):
            self.outputs.append(self.test_step(torch.randn(80, 96), torch.randint(4, (80,))))
        return sum(float(output["loss"]) for output in self.outputs) / len(self.outputs)


def main(seconds):
    torch.manual_seed(0)
    print("loss", Trainer().run(seconds))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30)
    main(**vars(parser.parse_args()))

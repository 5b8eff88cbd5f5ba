"""A recurrent policy acts with gradients on, and its state is never detached."""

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


class Policy(nn.Module):
    def __init__(self):
        super().__init__()
        self.sense, self.recall = nn.Linear(32, 128), nn.Linear(128, 128)
        self.state = torch.zeros(128, 128, device=DEVICE)

    def forward(self, observations):
        self.state = torch.tanh(self.sense(observations) + self.recall(self.state))  # CULPRIT
        return self.state.argmax(1)


def main(seconds, fixed):
    policy = Policy().to(DEVICE)
    for _ in ticks(seconds, 15):
        policy(torch.randn(128, 32, device=DEVICE)).cpu()  # CULPRIT
        if fixed:
            policy.state = policy.state.detach()


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--fixed", action="store_true")
    main(**vars(parser.parse_args()))

"""Semi-supervised classification with a student and an averaged teacher."""

import argparse
import time

import torch
from torch import nn
from torch.nn import functional as F


def ticks(seconds, hz):
    """Yield step numbers at a fixed rate until the time is up."""
    start, step = time.monotonic(), 0
    while (now := time.monotonic() - start) < seconds:
        time.sleep(max(0.0, step / hz - now))
        yield step
        step += 1


def forward(weights, x):
    hidden = F.relu(F.linear(x, weights["0.weight"], weights["0.bias"]))
    return F.linear(hidden, weights["2.weight"], weights["2.bias"])


class Prototypes:
    """The running centre of the student's features for each class."""

    def __init__(self, classes, width, momentum=0.95):
        self.centres = torch.zeros(classes, width)
        self.momentum = momentum

    def update(self, features, labels):
        members = F.one_hot(labels, len(self.centres)).float()
        means = members.T @ features / members.sum(0).clamp(min=1)[:, None]
        self.centres = self.momentum * self.centres + (1 - self.momentum) * means

    def spread(self):
        return torch.pdist(self.centres).mean().item()


def main(seconds):
    torch.manual_seed(4)
    student = nn.Sequential(nn.Linear(96, 160), nn.ReLU(), nn.Linear(160, 6))
    teacher = {name: value.clone() for name, value in student.state_dict().items()}
    optimizer = torch.optim.SGD(student.parameters(), 0.05, momentum=0.9)
    prototypes = Prototypes(6, 160)
    for step in ticks(seconds, 7):
        x, unlabelled = torch.randn(48, 96), torch.randn(192, 96)
        targets = forward(teacher, unlabelled).softmax(1)
        loss = F.cross_entropy(student(x), x[:, :6].argmax(1))
        loss = loss + F.mse_loss(student(unlabelled + 0.1 * torch.randn_like(unlabelled)).softmax(1), targets)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        for name, value in student.state_dict().items():
            teacher[name].lerp_(value, 0.02)
        prototypes.update(student[:2](unlabelled), targets.argmax(1))
        if step % 35 == 0:
            print(f"{step} loss {loss.item():.4f} class spread {prototypes.spread():.4f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30)
    main(**vars(parser.parse_args()))

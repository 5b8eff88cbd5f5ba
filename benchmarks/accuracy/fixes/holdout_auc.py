"""A click model that scores a held-out batch after every update."""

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


def make_batch(size):
    features = torch.randn(size, 64)
    return features, (features[:, :4].sum(1) + torch.randn(size) > 0).float()


def auc(scores, labels):
    ranks = scores.argsort().argsort().double() + 1
    positives, negatives = labels.sum().item(), (1 - labels).sum().item()
    return (ranks[labels > 0].sum().item() - positives * (positives + 1) / 2) / (positives * negatives)


class Trainer:
    def __init__(self):
        self.model = nn.Sequential(nn.Linear(64, 256), nn.GELU(), nn.Dropout(0.1), nn.Linear(256, 1))
        self.optimizer = torch.optim.AdamW(self.model.parameters(), 1e-3)
        self.criterion = nn.BCEWithLogitsLoss()
        self.scores, self.labels = [], []

    def train_step(self, features, labels):
        self.model.train()
        self.optimizer.zero_grad()
        self.criterion(self.model(features).squeeze(1), labels).backward()
        self.optimizer.step()

    def evaluate(self, features, labels):
        self.model.eval()
        self.scores.append(self.model(features).squeeze(1).sigmoid().cpu())
        self.labels.append(labels)

    def report(self):
        return auc(torch.cat(self.scores), torch.cat(self.labels))


def main(seconds):
    torch.manual_seed(1)
    trainer = Trainer()
    for step in ticks(seconds, 8):
        trainer.train_step(*make_batch(32))
        trainer.evaluate(*make_batch(48))
        if step % 80 == 0:
            print(f"step {step}: progressive AUC {trainer.report():.4f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30)
    main(**vars(parser.parse_args()))

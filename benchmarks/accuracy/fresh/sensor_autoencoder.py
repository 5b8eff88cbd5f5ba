"""A denoising autoencoder for sensor frames, checked on held-out data as it trains."""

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


class Trainer:
    def __init__(self):
        self.model = nn.Sequential(nn.Linear(128, 64), nn.ReLU(), nn.Linear(64, 128))
        self.optimizer = torch.optim.Adam(self.model.parameters(), 2e-3)
        self.mixing = torch.randn(12, 128) / 3
        self.val_loss, self.val_batches = 0.0, 0

    def batch(self, size):
        clean = torch.randn(size, 12) @ self.mixing
        return clean + 0.2 * torch.randn_like(clean), clean

    def train_step(self):
        self.model.train()
        noisy, clean = self.batch(64)
        loss = F.mse_loss(self.model(noisy), clean)
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        return loss.item()

    def validate(self):
        self.model.eval()
        noisy, clean = self.batch(128)
        self.val_loss += F.mse_loss(self.model(noisy), clean)
        self.val_batches += 1


def main(seconds):
    torch.manual_seed(1)
    trainer = Trainer()
    for step in ticks(seconds, 6):
        loss = trainer.train_step()
        trainer.validate()
        if step % 30 == 0:
            print(f"step {step} train {loss:.4f} val {trainer.val_loss / trainer.val_batches:.4f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30)
    main(**vars(parser.parse_args()))

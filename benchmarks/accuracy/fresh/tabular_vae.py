"""A variational autoencoder for table rows."""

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


class VAE(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder = nn.Sequential(nn.Linear(160, 64), nn.ReLU(), nn.Linear(64, 16))
        self.decoder = nn.Sequential(nn.Linear(8, 64), nn.ReLU(), nn.Linear(64, 160))

    def forward(self, x):
        mu, logvar = self.encoder(x).chunk(2, dim=1)
        z = mu + torch.randn_like(mu) * (0.5 * logvar).exp()
        return self.decoder(z), mu, logvar


def main(seconds):
    torch.manual_seed(2)
    model = VAE()
    optimizer = torch.optim.AdamW(model.parameters(), 1e-3)
    factors = torch.randn(6, 160) / 2
    history = {"elbo": [], "kl": [], "mae": []}
    for step in ticks(seconds, 8):
        x = torch.randn(128, 6) @ factors
        rebuilt, mu, logvar = model(x)
        kl = -0.5 * (1 + logvar - mu**2 - logvar.exp()).sum(1).mean()
        loss = F.mse_loss(rebuilt, x, reduction="sum") / len(x) + kl
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        history["elbo"].append(-loss.item())
        history["kl"].append(kl.item())
        history["mae"].append(F.l1_loss(rebuilt, x))
        if step % 40 == 0:
            print(step, {name: f"{sum(values[-40:]) / len(values[-40:]):.3f}" for name, values in history.items()})
    print(f"best mae {min(history['mae']):.4f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30)
    main(**vars(parser.parse_args()))

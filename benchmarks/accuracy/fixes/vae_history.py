"""A variational autoencoder that keeps its curves for a summary at the end."""

import argparse
import time
from collections import defaultdict

import torch
from torch import nn


def ticks(seconds, hz):
    """Yield step numbers at a fixed rate until the time is up."""
    start, step = time.monotonic(), 0
    while (now := time.monotonic() - start) < seconds:
        time.sleep(max(0.0, step / hz - now))
        yield step
        step += 1


def main(seconds):
    torch.manual_seed(0)
    encoder, decoder = nn.Linear(256, 32), nn.Linear(16, 256)
    optimizer = torch.optim.Adam([*encoder.parameters(), *decoder.parameters()])
    history = defaultdict(list)
    for step in ticks(seconds, 15):
        batch = torch.rand(64, 256)
        mean, log_variance = encoder(batch).chunk(2, dim=1)
        decoded = decoder(mean + torch.randn_like(mean) * (log_variance / 2).exp())
        divergence = (mean**2 + log_variance.exp() - log_variance - 1).mean() / 2
        loss = nn.functional.binary_cross_entropy_with_logits(decoded, batch) + divergence
        error = (decoded.sigmoid() - batch).abs().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        history["error"].append(error)
    for name, values in history.items():
        print(name, torch.stack(values).mean().item())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30)
    main(**vars(parser.parse_args()))

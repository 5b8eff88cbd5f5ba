"""A token tagger written as a module with step and epoch methods."""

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


class Tagger(nn.Module):
    def __init__(self, vocab=300, tags=60):
        super().__init__()
        self.tags = tags
        self.embed = nn.Embedding(vocab, 32)
        self.out = nn.Linear(32, tags)
        self.step_outputs = []

    def training_step(self, tokens):
        labels = tokens % self.tags
        logits = self.out(self.embed(tokens))
        loss = F.cross_entropy(logits.flatten(0, 1), labels.flatten())
        self.step_outputs.append({"logits": logits.detach(), "labels": labels})
        return loss

    def on_epoch_end(self, epoch, batches):
        outputs = self.step_outputs[-batches:]
        predicted = torch.cat([o["logits"].argmax(-1) for o in outputs])
        labels = torch.cat([o["labels"] for o in outputs])
        print(f"epoch {epoch} accuracy {(predicted == labels).float().mean():.3f}")


def main(seconds):
    torch.manual_seed(3)
    model = Tagger()
    optimizer = torch.optim.Adam(model.parameters(), 5e-3)
    batches = 16
    for step in ticks(seconds, 8):
        loss = model.training_step(torch.randint(300, (16, 40)))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if (step + 1) % batches == 0:
            model.on_epoch_end(step // batches, batches)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30)
    main(**vars(parser.parse_args()))

"""Lightning's Trainer, with a tagger that empties its predictions only as a fit starts."""

import sys

import lightning.pytorch as pl
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

WORDS, TAGS = 500, 24


def sentences(count, length=40):
    words = torch.randint(WORDS, (count, length))
    return TensorDataset(words, (words + words.roll(1, dims=1) % 2) % TAGS)


class Tagger(pl.LightningModule):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(WORDS, 64)
        self.rnn = nn.GRU(64, 64, batch_first=True, bidirectional=True)
        self.classifier = nn.Linear(128, TAGS)

    def forward(self, words):
        return self.classifier(self.rnn(self.embedding(words))[0]).flatten(0, 1)

    def on_fit_start(self):
        self.val_logits = []
        self.val_tags = []

    def training_step(self, batch, batch_idx):
        words, tags = batch
        return F.cross_entropy(self(words), tags.flatten())

    def validation_step(self, batch, batch_idx):
        words, tags = batch
        self.val_logits.append(self(words).cpu())  # CULPRIT
        self.val_tags.append(tags.flatten().cpu())  # CULPRIT

    def on_validation_epoch_end(self):
        predicted = torch.cat([logits.argmax(dim=1) for logits in self.val_logits])
        accuracy = (predicted == torch.cat(self.val_tags)).float().mean()
        self.log("val_accuracy", accuracy)
        print(f"step {self.current_epoch + 1} accuracy {accuracy:.4f}")

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), lr=1e-3)


def main():
    pl.seed_everything(5)
    train_loader = DataLoader(sentences(1600), batch_size=32, shuffle=True)
    val_loader = DataLoader(sentences(640), batch_size=32)
    model = Tagger()
    trainer = pl.Trainer(
        max_epochs=int(sys.argv[1]),
        accelerator="cpu",
        num_sanity_val_steps=0,
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
    )
    trainer.fit(model, train_loader, val_loader)
    print("RESULT weights", sum(p.double().abs().sum().item() for p in model.parameters()))
    print("RESULT accuracy", trainer.callback_metrics["val_accuracy"].item())


if __name__ == "__main__":
    main()

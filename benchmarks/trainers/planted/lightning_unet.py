"""Lightning's Trainer, with a callback that gathers masks by epoch and drops no epoch's masks."""

import sys
from collections import defaultdict

import lightning.pytorch as pl
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


def blobs(count, size=32):
    field = F.interpolate(torch.randn(count, 1, 4, 4), size=size, mode="bilinear")
    return TensorDataset(field + 0.7 * torch.randn_like(field), (field > 0.3).float())


class SmallUNet(pl.LightningModule):
    def __init__(self, width=40):
        super().__init__()
        self.down = nn.Sequential(nn.Conv2d(1, width, 3, padding=1), nn.ReLU())
        self.middle = nn.Sequential(
            nn.MaxPool2d(2),
            nn.Conv2d(width, width, 9, padding=4),
            nn.ReLU(),
            nn.Upsample(scale_factor=2),
        )
        self.head = nn.Conv2d(2 * width, 1, 3, padding=1)

    def forward(self, images):
        skip = self.down(images)
        return self.head(torch.cat([skip, self.middle(skip)], dim=1))

    def training_step(self, batch, batch_idx):
        images, masks = batch
        logits = self(images)
        loss = F.binary_cross_entropy_with_logits(logits, masks)
        return {"loss": loss, "probs": logits.detach().sigmoid()}

    def configure_optimizers(self):
        return torch.optim.AdamW(self.parameters(), lr=1e-3)


class EpochDice(pl.Callback):
    def __init__(self):
        self.outputs = defaultdict(list)
        self.scores = []

    def on_train_batch_end(self, trainer, pl_module, outputs, batch, batch_idx):
        self.outputs[trainer.current_epoch].append((outputs["probs"].cpu(), batch[1].cpu()))

    def on_train_epoch_end(self, trainer, pl_module):
        overlap = area = 0.0
        for probs, masks in self.outputs[trainer.current_epoch]:
            overlap += (probs * masks).sum().item()
            area += (probs + masks).sum().item()
        self.scores.append(2 * overlap / area)
        print(f"step {trainer.current_epoch + 1} dice {self.scores[-1]:.4f}")


if __name__ == "__main__":
    pl.seed_everything(4)
    model, dice = SmallUNet(), EpochDice()
    pl.Trainer(
        max_epochs=int(sys.argv[1]),
        accelerator="cpu",
        callbacks=[dice],
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
    ).fit(model, DataLoader(blobs(256), batch_size=8, shuffle=True))
    print("RESULT weights", sum(p.double().abs().sum().item() for p in model.parameters()))
    print("RESULT dice", dice.scores[-1], sum(dice.scores) / len(dice.scores))

"""Lightning's Trainer, with a callback that draws each epoch's picture over the earlier ones."""

import sys

import lightning as L
import matplotlib.pyplot as plt
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader

SIDE = 48


def make_blobs(count):
    axis = torch.linspace(0, 1, SIDE)
    centres, widths = torch.rand(2, count, 1, 1), 0.01 + 0.05 * torch.rand(count, 1, 1)
    distances = (axis[:, None] - centres[0]) ** 2 + (axis - centres[1]) ** 2
    return torch.rand(count, 1, 1, 3) * torch.exp(-distances / widths)[..., None]


class AutoEncoder(L.LightningModule):
    def __init__(self):
        super().__init__()
        pixels = SIDE * SIDE * 3
        self.encoder = nn.Sequential(nn.Linear(pixels, 32), nn.ELU(), nn.Linear(32, 8))
        self.decoder = nn.Sequential(nn.Linear(8, 32), nn.ELU(), nn.Linear(32, pixels))

    def forward(self, images):
        return self.decoder(self.encoder(images.flatten(1))).sigmoid().view_as(images)

    def training_step(self, images):
        return F.mse_loss(self(images), images)

    def configure_optimizers(self):
        return torch.optim.AdamW(self.parameters(), lr=1e-3)


class ShowReconstructions(L.Callback):
    def __init__(self, samples):
        self.samples = samples

    @torch.no_grad()
    def on_train_epoch_end(self, trainer, module):
        pairs = torch.cat([self.samples, module(self.samples)], dim=2)
        sheet = torch.cat([torch.cat(list(row), dim=1) for row in pairs.split(8)])
        plt.imshow(sheet.numpy(), interpolation="nearest")
        plt.axis("off")
        plt.title(f"Epoch {trainer.current_epoch}")
        plt.savefig("reconstructions.png", dpi=60)
        print("step", trainer.current_epoch)


if __name__ == "__main__":
    L.seed_everything(3)
    autoencoder = AutoEncoder()
    L.Trainer(
        max_epochs=int(sys.argv[1]),
        accelerator="cpu",
        callbacks=[ShowReconstructions(make_blobs(64))],
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
    ).fit(autoencoder, DataLoader(make_blobs(2048), batch_size=8, shuffle=True))
    print("RESULT weights", sum(p.double().abs().sum().item() for p in autoencoder.parameters()))
    print("RESULT picture", float(plt.imread("reconstructions.png").sum(dtype=float)))

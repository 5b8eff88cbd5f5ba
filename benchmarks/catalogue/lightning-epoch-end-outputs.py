# /// script
# requires-python = "==3.11.*"
# dependencies = ["pytorch-lightning==1.9.5", "torch==2.13.0", "setuptools==80.9.0"]
# ///
"""A module overrides training_epoch_end, and its steps return their logits."""

import pytorch_lightning as pl
import torch
from pace import FIXED, ticks


class Stream(torch.utils.data.IterableDataset):
    def __iter__(self):
        return (torch.randn(8) for _ in ticks(20))


class Classifier(pl.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(8, 8192)

    def training_step(self, batch, index):
        logits = self.layer(batch)
        return {"loss": logits.square().mean(), "logits": logits.detach()}

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.01)

    if not FIXED:

        def training_epoch_end(self, outputs):
            pass


quiet = {"logger": False, "enable_progress_bar": False, "enable_checkpointing": False}
pl.Trainer(max_epochs=1, **quiet).fit(Classifier(), torch.utils.data.DataLoader(Stream()))

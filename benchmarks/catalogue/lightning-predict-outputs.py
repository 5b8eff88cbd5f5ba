# /// script
# requires-python = "==3.11.*"
# dependencies = ["lightning==2.6.6", "torch==2.13.0"]
# ///
"""Trainer.predict runs over a stream, and what it returns is not used."""

import lightning
import torch
from pace import FIXED, ticks


class Embedder(lightning.LightningModule):
    def predict_step(self, batch):
        return batch.tanh()


trainer = lightning.Trainer(logger=False, enable_progress_bar=False, enable_checkpointing=False)
batches = (torch.randn(16, 512) for _ in ticks(20))
trainer.predict(Embedder(), batches, return_predictions=not FIXED)

"""Lightning's Trainer, with a module that never clears its validation outputs."""

import sys

import lightning
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class Classifier(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = nn.Sequential(nn.Linear(64, 256), nn.ReLU(), nn.Linear(256, 100))
        self.validation_step_outputs = []

    def training_step(self, batch, index):
        return nn.functional.cross_entropy(self.net(batch[0]), batch[1])

    def validation_step(self, batch, index):
        self.validation_step_outputs.append({"logits": self.net(batch[0]), "labels": batch[1]})

    def on_validation_epoch_end(self):
        hits = [out["logits"].argmax(1) == out["labels"] for out in self.validation_step_outputs]
        accuracy = torch.cat(hits).float().mean()
        self.log("accuracy", accuracy)
        print(f"step {self.global_step} accuracy {accuracy:.4f}")

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())


def loader(rows, **options):
    inputs = torch.randn(rows, 64)
    return DataLoader(TensorDataset(inputs, (inputs @ teacher).argmax(1)), 64, **options)


lightning.seed_everything(0)
teacher, model = torch.randn(64, 100), Classifier()
trainer = lightning.Trainer(
    max_steps=int(sys.argv[1]), accelerator="cpu", logger=False, enable_progress_bar=False
)
trainer.fit(model, loader(12_800, shuffle=True), loader(2000))
print("RESULT weights", sum(p.double().abs().sum().item() for p in model.parameters()))
print("RESULT accuracy", trainer.callback_metrics["accuracy"].item())

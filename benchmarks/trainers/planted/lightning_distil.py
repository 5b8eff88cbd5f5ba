"""Lightning's Trainer, with a metric that is updated at each step and never reset."""

import sys

import lightning
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset
from torchmetrics import CosineSimilarity


class Student(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = nn.Sequential(nn.Linear(64, 512), nn.ReLU(), nn.Linear(512, 8))
        self.similarity = CosineSimilarity(reduction="mean")

    def training_step(self, batch, index):
        inputs, targets = batch
        embeddings = self.net(inputs)
        self.similarity.update(embeddings.detach(), targets)
        return nn.functional.mse_loss(embeddings, targets)

    def on_train_epoch_end(self):
        similarity = self.similarity.compute()
        self.log("similarity", similarity)
        print(f"step {self.global_step} similarity {similarity:.4f}")

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())


lightning.seed_everything(0)
inputs = torch.randn(12_800, 64)
targets = torch.tanh(inputs @ torch.randn(64, 8) / 8)
model = Student()
trainer = lightning.Trainer(
    max_steps=int(sys.argv[1]), accelerator="cpu", logger=False, enable_progress_bar=False
)
trainer.fit(model, DataLoader(TensorDataset(inputs, targets), 32, shuffle=True))
print("RESULT weights", sum(p.double().abs().sum().item() for p in model.parameters()))
print("RESULT similarity", trainer.callback_metrics["similarity"].item())
